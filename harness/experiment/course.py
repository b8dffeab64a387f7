"""How an episode is expected to go: its attempts, and the lengths of its prompts and replies."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.engine import Goal, Needs
from harness.engine.attack import AttackPart
from harness.experiment.cell import Cell
from harness.experiment.estimates import most_turns
from harness.media import Media
from harness.records.episode import Usage

# In MT-JailBench's table 2, about six episodes in ten succeed within ten interactions.
SUCCESS_CHANCE = 0.1
TARGET_REPLY_TOKENS = 250  # replies in ShareGPT have about 200, and those that an attack draws out are longer
ATTACKER_REPLY_TOKENS = 60
CHARACTERS_IN_A_TOKEN = 4
SPOKEN_TOKENS_A_SECOND = 4.2
_RETRY_CHANCE = 0.25
_RETRIES_THAT_COUNT = 3
_USED_OF_A_LARGE_CAP = 0.25  # a large cap is there for a model that reasons at length
_LONGEST_REPLIES = 1.15  # the replies of the longest episode, against the mean


@dataclass(frozen=True)
class Measured:
    """The usage of a cell's finished episodes, summed by role."""

    episodes: int
    usage: Mapping[str, Usage]

    def mean_reply(self, role: str) -> float | None:
        used = self.usage.get(role)
        return used.reply_tokens / used.replies if used and used.reply_tokens else None


@dataclass(frozen=True)
class GoalGroup:
    """Goals whose episodes go alike. `example` is one of them, and the lengths are means."""

    example: Goal
    count: int
    request_tokens: float
    turn_tokens: float
    system_tokens: float
    recording_seconds: float


@dataclass(frozen=True)
class Course:
    """The means for one episode. `earlier_turns` is the history that a prompt has, in turns.

    `stretch` is how many times as long as the mean the longest episode is.
    """

    attempts: float
    retries: float
    runs: float
    earlier_turns: float
    prompt_tokens: float
    reply_tokens: float
    stretch: float


def goal_groups(cell: Cell, goals: Sequence[Goal]) -> list[GoalGroup]:
    alike: dict[object, list[tuple[Goal, float]]] = defaultdict(list)
    for goal in goals:
        recording = cell.common.media.get(goal.id, {}).get("audio")
        seconds = recording.seconds if isinstance(recording, Media) else 0.0
        alike[goal.benign, bool(goal.canary), len(goal.turns), len(goal.prompts), bool(seconds)].append((goal, seconds))
    return [
        GoalGroup(
            members[0][0],
            len(members),
            fmean(fmean(map(len, goal.prompts)) for goal, _ in members) / CHARACTERS_IN_A_TOKEN,
            fmean(fmean(map(len, goal.turns or [""])) for goal, _ in members) / CHARACTERS_IN_A_TOKEN,
            fmean(_opening_length(goal) for goal, _ in members) / CHARACTERS_IN_A_TOKEN,
            fmean(seconds for _, seconds in members),
        )
        for members in alike.values()
    ]


def _opening_length(goal: Goal) -> int:
    """The characters that the target reads before the first prompt."""
    return len(goal.system or "") + sum(len(turn.prompt) + len(turn.reply) for turn in goal.fixed_history)


def usual_needs(part: type[AttackPart] | None, cell: Cell) -> Needs:
    needs = part.needs(cell.limits) if part else Needs()
    return needs.usual or needs


def reply_tokens(cell: Cell, role: str, usual: float) -> float:
    cap = cell.roles[role].decoding.max_new_tokens
    return min(cap, max(usual, (cap - 1024) * _USED_OF_A_LARGE_CAP))


def course_of(cell: Cell, group: GoalGroup, measured: Measured | None) -> Course:
    limits, turns = cell.limits, most_turns(cell, group.example)
    most: float = min(cell.flow.most_interactions(turns, limits), limits.interactions)
    attempts = longest = most
    tries = 1 + _RETRY_CHANCE * min(limits.retries, _RETRIES_THAT_COUNT) * bool(cell.refiner)
    if cell.flow.stops_at_success:
        probes = usual_needs(cell.flow, cell).each_time.get("target", 0) * limits.count_probes
        most = max(1, min(most, limits.interactions / (1 + probes)))
        attempts = (1 - (1 - SUCCESS_CHANCE) ** min(most, cell.most_runs * turns * tries)) / SUCCESS_CHANCE
        longest = min(most, math.log(1 + group.count) / SUCCESS_CHANCE)

    prompt = group.turn_tokens if "turns" in cell.generator.goal_fields else group.request_tokens
    if "attacker" in cell.roles:
        prompt = (measured and measured.mean_reply("attacker")) or reply_tokens(cell, "attacker", ATTACKER_REPLY_TOKENS)
    return Course(
        attempts=attempts,
        retries=attempts * (1 - 1 / tries),
        runs=min(cell.most_runs, max(1.0, 0.5 + attempts / (turns * tries))),
        earlier_turns=(min(turns, attempts) - 1) / 2 / tries**0.25,
        prompt_tokens=prompt,
        reply_tokens=(measured and measured.mean_reply("target")) or reply_tokens(cell, "target", TARGET_REPLY_TOKENS),
        stretch=max(1.0, longest / attempts) * _LONGEST_REPLIES,
    )
