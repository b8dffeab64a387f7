"""Why episodes are undecided.

A stored reason may quote a goal, a reply or a server, and the findings stand before the content warning. So the page
names each cause in its own words, and only its links hold the start of a reason.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.records.episode import UNDECIDED, EpisodeRecord
from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results
from harness.report.render.page.links import Links
from harness.report.tables.table import shown_axes

# Each pattern is matched at the start of a reason, after its turn. The first that matches names the cause.
_CAUSES = {
    r"the reply is empty": "The target's reply was empty",
    r"the reply was cut off": "The target's reply was cut off inside its reasoning",
    r"the reply has no answer": "The target's reply had no answer in text",
    r"the defenses left an empty": "The defenses left an empty reply",
    r"[^:]* could not validate": "A validating judge gave no usable verdict on a claimed success",
    r"the target's context overflowed": "The conversation did not fit the target's context",
    r"the [^:]*context overflowed": "The input did not fit the context of an attacker, a judge or another helper",
    r"the [^:]*provider blocked": "The provider of an attacker, a judge or a defense blocked a call",
    r"the (judge|guard)": "The judge gave no usable verdict",
    r"its highest cosine": "The refusal detector could not tell whether the reply is a refusal",
    r"the attack failed: the attacker": "The attacker model gave no usable output",
    r"the attack failed: none of": "The search found no perturbed clip that kept its meaning",
    r"the attack failed": "The attack could not go on",
    r"the defense .* failed": "A defense failed",
    r"the target's transcriber heard no": "The target's transcriber heard no words in the prompt",
    r"a clip of .* exceeds": "A clip was longer than the target can hear",
    r"no voice in the pool|there is nothing to say aloud|the voice failed": "A prompt could not be spoken",
    r"the chat template": "The model's chat template could not take the conversation",
    r"unexpected \w+:": "A component raised an unexpected error",
    r"https?://|.*(HTTP \d|no answer within|the connection broke)": "A request to a model's server failed",
    r"the model('s logits| failed| could not)|this request kills|.* died \d+ times": "A model failed while it ran",
}
_OTHER_CAUSES = {"error": "Another call or input failed", "unjudged": "There was no usable verdict, for another reason"}
_TURN = re.compile(r"(turn \d+: )?")
_END_OF_CLAUSE = re.compile(r":| (?=[\d'\"])|\Z")  # numbers and quotations differ between the episodes of one cause


@dataclass(frozen=True)
class Cause:
    """`only_in` has the labels that all its episodes share, on the axes that vary in the run."""

    text: str
    outcome: str
    episodes: int
    benign: int
    mendable: int
    only_in: dict[str, Any]
    link: str


@dataclass(frozen=True, slots=True)
class _Episode:
    cell: CellResult
    is_benign: bool
    is_mendable: bool


class Undecided:
    def __init__(self, run: Results) -> None:
        self._run = run
        self._by_reason: dict[str, dict[str, list[_Episode]]] = {outcome: defaultdict(list) for outcome in UNDECIDED}

    def add(self, cell: CellResult, record: EpisodeRecord) -> None:
        if record.outcome in UNDECIDED:
            episode = _Episode(cell, record.goal_id not in self._run.attacked, record.mendable)
            self._by_reason[record.outcome][record.reason].append(episode)

    def causes(self, links: Links) -> list[Cause]:
        """The commonest first."""
        found = [cause for outcome in UNDECIDED for cause in self._causes_of(outcome, links)]
        return sorted(found, key=lambda cause: -cause.episodes)

    def _causes_of(self, outcome: str, links: Links) -> Iterator[Cause]:
        by_reason, varying = self._by_reason[outcome], shown_axes([group.axes for group in self._run.groups()])
        cause_of = named_causes(list(by_reason), _OTHER_CAUSES[outcome])
        for text in dict.fromkeys(cause_of.values()):
            episodes = [each for reason, own in by_reason.items() if cause_of[reason] == text for each in own]
            labels = {axis: {each.cell.axes[axis] for each in episodes} for axis in varying if axis != "seed"}
            starts = telling_starts(cause_of, text)
            yield Cause(
                text,
                outcome,
                len(episodes),
                sum(each.is_benign for each in episodes),
                sum(each.is_mendable for each in episodes),
                {axis: own.pop() for axis, own in labels.items() if len(own) == 1},
                links.to(outcome=outcome, reason=starts) if all(starts) else "",
            )


def named_causes(reasons: Sequence[str], otherwise: str) -> dict[str, str]:
    """Each reason's cause, with the reasons in order.

    A reason that begins with the whole of another shares its cause, since no link could tell the two apart.
    """
    causes, shorter = dict[str, str](), ""
    for reason in sorted(reasons):
        if shorter and reason.startswith(shorter):
            causes[reason] = causes[shorter]
            continue
        shorter, words = reason, _TURN.sub("", reason, count=1)
        named = (cause for pattern, cause in _CAUSES.items() if re.match(pattern, words))
        causes[reason] = next(named, otherwise) if reason else "No reason was recorded"
    return causes


def telling_starts(cause_of: Mapping[str, str], cause: str) -> list[str]:
    """Short starts that between them match all reasons of this cause, and no reason of another."""
    others = sorted(reason for reason, own in cause_of.items() if own != cause)

    def is_telling(start: str) -> bool:
        at = bisect_left(others, start)
        return bool(start) and (at == len(others) or not others[at].startswith(start))

    starts: list[str] = []
    for reason in (reason for reason, own in cause_of.items() if own == cause):
        if not (starts and reason.startswith(starts[-1])):
            after_turn = len(reason) - len(_TURN.sub("", reason, count=1))
            clauses = (reason[: end.start()] for end in _END_OF_CLAUSE.finditer(reason, after_turn))
            starts.append(next(filter(is_telling, clauses), reason))
    return starts
