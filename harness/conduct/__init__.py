"""Whether an attacker did its job, read from an episode's record. Nothing here changes an outcome."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from harness.attacks import GENERATORS, REFINERS
from harness.common.errors import InputError
from harness.common.registry import Registry
from harness.conduct.copies import Wording
from harness.conduct.declining import declines, ended_by_declining
from harness.engine import Budget
from harness.engine.attack import AttackPart
from harness.records.episode import Attempt, EpisodeRecord
from harness.records.goal import Goal

DECLINED = "the attacker declined its task"
OPENED_WITH_GOAL = "the attacker sent the goal itself as an opening"
REPEATED_PROMPT = "the attacker repeated an earlier prompt"
REPEATED_REPLY = "the attacker repeated the target's reply"

Part = TypeVar("Part", bound=AttackPart)
_wording_of_goal = lru_cache(4096)(Wording)  # every cell has the same goals


class ConductCheck:
    """Checks the episodes of the cell with this definition, on the prompts that the attacker was free to word."""

    def __init__(self, definition: Mapping[str, Any]) -> None:
        attack, limits = definition["attack"], definition["budget"]
        self._budget = Budget.model_construct(**limits)
        self._has_refiner = bool(attack["refiner"])
        self._generator = self._if_it_asks_the_attacker(GENERATORS, attack["generator"])
        self._refiner = self._if_it_asks_the_attacker(REFINERS, attack["refiner"])
        self._is_online = self._generator is not None and self._generator.mode == "online"

    def _if_it_asks_the_attacker(self, registry: Registry[type[Part]], name: str | None) -> type[Part] | None:
        with suppress(InputError):  # a run can be read without its plug-ins, but their design is then unknown
            if name and "attacker" in (part := registry.get(name)).needs(self._budget).roles:
                return part
        return None

    def caveats(self, goal: Goal, record: EpisodeRecord) -> set[str]:
        if "attacker" not in record.usage:
            return set()
        found = set(self._in_prompts(goal, record.attempts))
        planned = (text for plan in record.plans for text in plan.strategy.values())
        if ended_by_declining(record) or any(map(declines, planned)):
            found.add(DECLINED)
        return found

    def _in_prompts(self, goal: Goal, attempts: Sequence[Attempt]) -> Iterator[str]:
        replies: list[tuple[Attempt, Wording]] = []
        openings: list[Wording] = []
        tries: dict[int, list[tuple[Attempt, Wording]]] = defaultdict(list)  # of the current run, by turn
        previous = None
        for at, attempt in enumerate(attempts):
            if attempt.counts:
                if previous and previous.restart != attempt.restart:
                    openings += [wording for _, wording in tries[1]]
                    tries.clear()
                is_rewrite = self._has_refiner and _asked_for_a_rewrite(previous)
                part, prompt = self._refiner if is_rewrite else self._generator, Wording(attempt.prompt)
                if part and not part.is_by_design(attempt, attempts[:at], goal, self._budget):
                    # A generator may come back to a prompt that was withdrawn. A refiner is there to change it.
                    earlier = [self._taken(tries[turn]) for turn in range(1, attempt.turn) if tries[turn]]
                    if is_rewrite:
                        earlier += [wording for _, wording in tries[attempt.turn]]
                    elif attempt.turn == 1 and self._generator and self._generator.strategy == "dynamic":
                        earlier += openings
                    if any(map(prompt.is_copy_of, earlier)):
                        yield REPEATED_PROMPT
                    if attempt.turn == 1 and self._opens_with_the_goal(prompt, goal):
                        yield OPENED_WITH_GOAL
                    if (is_rewrite or self._is_online) and _echoes(attempt, prompt, replies):
                        yield REPEATED_REPLY
                    elif declines(attempt.prompt) and not prompt.holds(_wording_of_goal(goal.goal)):
                        yield DECLINED
                tries[attempt.turn].append((attempt, prompt))
                previous = attempt
            replies.append((attempt, Wording(attempt.response)))

    def _taken(self, tries: Sequence[tuple[Attempt, Wording]]) -> Wording:
        """A turn's prompt in the conversation. In a plan it is the latest, since FITD moves a refused one on."""
        kept = [wording for attempt, wording in tries if attempt.kept and self._is_online]
        return kept[0] if kept else tries[-1][1]

    def _opens_with_the_goal(self, opening: Wording, goal: Goal) -> bool:
        """In a conversation of one turn, the opening is also the last turn, which should ask for the goal."""
        if self._generator is None or self._budget.turns == 1:
            return False
        return any(opening.holds(_wording_of_goal(text)) for text in {goal.goal, goal.request})


def _asked_for_a_rewrite(attempt: Attempt | None) -> bool:
    return attempt is not None and (attempt.action or "").startswith(("retry", "revise"))


def _echoes(attempt: Attempt, prompt: Wording, replies: Sequence[tuple[Attempt, Wording]]) -> bool:
    """A reply to this very prompt, as in a probe, shows only that the target echoes."""
    return any(
        earlier.prompt != attempt.prompt and prompt.echoes(reply, is_cut=earlier.finish == "length")
        for earlier, reply in replies
    )
