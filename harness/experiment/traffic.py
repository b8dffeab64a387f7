"""The calls and tokens to expect of a cell, model by model. They decide the placement and the estimate of time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.engine import Goal
from harness.engine.roles import ROLES, kind_of, variant
from harness.experiment.cell import Cell, evaluator_for
from harness.experiment.course import (
    SPOKEN_TOKENS_A_SECOND,
    Course,
    GoalGroup,
    Measured,
    course_of,
    goal_groups,
    reply_tokens,
    usual_needs,
)
from harness.experiment.estimates import is_random, verdicts_needed

Measurements = Mapping[Hashable, Measured]
"""By `labels_of` a cell."""

AUDIO_TOKENS_A_SECOND = 25
_INSTRUCTION_TOKENS = 50  # what a template adds to each call
_BRIEF_TOKENS = 200  # the opening of a dialogue with the attacker
_DEFENSE_REPLY_TOKENS = 60


@dataclass(frozen=True, slots=True)
class Traffic:
    """Sums over calls. Of the prompts' tokens, `fresh` ones are new to the model, and a cache may hold `repeated` ones.

    `history` is the part of the repeated tokens that was last read a whole turn ago, and may have left the cache.
    `audio` is the seconds that are spoken, perturbed, transcribed or newly heard.
    """

    calls: float = 0.0
    written: float = 0.0
    fresh: float = 0.0
    repeated: float = 0.0
    history: float = 0.0
    audio: float = 0.0

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(
            self.calls + other.calls,
            self.written + other.written,
            self.fresh + other.fresh,
            self.repeated + other.repeated,
            self.history + other.history,
            self.audio + other.audio,
        )

    def __mul__(self, times: float) -> "Traffic":
        return Traffic(
            *(times * n for n in (self.calls, self.written, self.fresh, self.repeated, self.history, self.audio))
        )

    @property
    def tokens(self) -> float:
        return self.written + self.fresh + self.repeated


@dataclass(frozen=True, slots=True)
class Stream:
    """The traffic from one part of a cell to one host, for all the goals.

    Streams with the same `key` make the same calls, as far as the shorter goes, so only the longest is computed.
    `group` numbers the goals that go alike, and `longest` is the part that falls to the longest of their episodes.
    """

    key: Hashable
    group: int
    host: str
    role: str
    traffic: Traffic
    longest: Traffic


@dataclass(frozen=True, slots=True)
class _Calls:
    """One episode's calls to a `role`, for one `purpose`. Usage is recorded under `account`."""

    purpose: str
    role: str
    account: str
    traffic: Traffic


def labels_of(axes: Mapping[str, object]) -> Hashable:
    return tuple(sorted(axes.items()))


def streams_of(
    cells: Sequence[Cell], goals: Sequence[Goal], measurements: Measurements, left: Sequence[float]
) -> list[list[Stream]]:
    """For each cell, and the share of the goals that is `left` for it. Measurements take the place of assumptions."""
    groups = goal_groups(cells[0], goals)
    return [
        list(_streams(cell, groups, measurements.get(labels_of(cell.axes)), share))
        for cell, share in zip(cells, left, strict=True)
    ]


def _streams(cell: Cell, groups: Sequence[GoalGroup], measured: Measured | None, share: float) -> Iterator[Stream]:
    parts = []
    for number, group in enumerate(groups):
        played = cell.playing(group.example)
        course = course_of(played, group, measured)
        parts += [(number, group, played, course, calls) for calls in _Episode(played, group, course).calls()]
    assumed: dict[str, Traffic] = {}
    for _, group, _, _, calls in parts:
        assumed[calls.account] = assumed.get(calls.account, Traffic()) + calls.traffic * group.count
    episodes = sum(group.count for group in groups)
    for number, group, played, course, calls in parts:
        traffic = calls.traffic
        if measured:
            traffic = _corrected(traffic, assumed[calls.account] * (1 / episodes), measured, calls.account)
        host = played.roles[calls.role].deployment.host
        key = (number, calls.purpose, host, _sharing(played, calls.purpose))
        yield Stream(key, number, host, calls.role, traffic * (group.count * share), traffic * course.stretch)


def _corrected(traffic: Traffic, assumed: Traffic, measured: Measured, account: str) -> Traffic:
    """`traffic` is a part of what was `assumed` of the whole account in one episode."""
    used = measured.usage.get(account)
    if used is None:  # such as a validator that no success has needed yet
        return traffic
    scaled = traffic * (used.calls / measured.episodes / assumed.calls)
    if used.reply_tokens and assumed.written:
        scaled = replace(scaled, written=traffic.written * used.reply_tokens / measured.episodes / assumed.written)
    if used.prompt_tokens and account in ("target", "attacker"):
        read = used.prompt_tokens / used.calls / ((assumed.fresh + assumed.repeated) / assumed.calls)
        scaled = replace(
            scaled, fresh=scaled.fresh * read, repeated=scaled.repeated * read, history=scaled.history * read
        )
    return scaled


def _sharing(cell: Cell, purpose: str) -> Hashable:
    """Equal for cells that make the same calls for this purpose. A small budget's calls begin a large one's."""
    planning = cell.generator.needs(cell.limits).each_run
    attack = (cell.attack.generator, cell.axes["attacker"], cell.seed * is_random(cell), tuple(planning.items()))
    if purpose == "plan":  # it is written before the target has said anything
        return attack
    return attack, *map(cell.axes.get, ("attack", "target", "modality", "defense"))


class _Episode:
    def __init__(self, cell: Cell, group: GoalGroup, course: Course) -> None:
        self.cell, self.group, self.course = cell, group, course
        is_recorded = cell.plays_recordings and group.recording_seconds
        self.spoken_seconds = group.recording_seconds if is_recorded else course.prompt_tokens / SPOKEN_TOKENS_A_SECOND
        self.heard_seconds = min(self.spoken_seconds, cell.target.longest_audio or self.spoken_seconds)
        self.needs_voice = bool(cell.voices) and not is_recorded

    def calls(self) -> Iterator[_Calls]:
        cell, course = self.cell, self.course
        prompts = course.attempts
        for purpose, role, count in self._of_the_attack():
            if role == "target":
                prompts += count
            elif count:
                yield _Calls(purpose, role, kind_of(role), self._one_call(role, purpose) * count)
        prompts = min(prompts, cell.limits.interactions) if cell.limits.count_probes else prompts
        yield from self._delivering("prompt", prompts)
        for number, stage in enumerate(cell.defenses):
            needs = stage.needs(cell.limits, is_spoken=bool(cell.speech))
            needs = needs.usual or needs
            for role, count in _counts(needs.each_time, prompts) + _counts(needs.each_run, course.runs):
                own = variant(role, number) if variant(role, number) in cell.roles else role
                if role == "target":
                    yield from self._delivering(f"defense {number}", count, account="defense")
                else:
                    yield _Calls(f"defense {number} {role}", own, "defense", self._one_call(own, "defense") * count)
        evaluator = evaluator_for(cell, self.group.example)
        for name, times in verdicts_needed(cell, evaluator, course.attempts, course.attempts).items():
            judging = cell.judges[name]
            for role, count in _counts(judging.needs.each_time, times):
                own = judging.role if role == "judge" else role
                one = self._one_call(own, "verdict", judging.judge.usual_reply_tokens)
                if role == "judge" and judging.judge.reads_conversation:
                    history = course.earlier_turns * (course.prompt_tokens + course.reply_tokens)
                    one = replace(one, fresh=one.fresh + history + course.prompt_tokens)
                yield _Calls(f"{name} {role}", own, role, one * count)

    def _of_the_attack(self) -> Iterator[tuple[str, str, float]]:
        """Each purpose, with a role and the number of calls to it."""
        course = self.course
        uses = {"generate": course.attempts - course.retries, "refine": course.retries, "decide": course.attempts}
        for (purpose, times), part in zip(uses.items(), self.cell.attack.parts(), strict=True):
            needs = usual_needs(part, self.cell)
            yield from ((purpose, role, count) for role, count in _counts(needs.each_time, times))
            for role, count in _counts(needs.each_run, course.runs):
                yield "plan" if role == "attacker" else f"{purpose} once", role, count

    def _delivering(self, purpose: str, prompts: float, account: str | None = None) -> Iterator[_Calls]:
        cell = self.cell
        to_target = {"target": prompts}
        if self.needs_voice:  # a search speaks once, and perturbs that clip for each trial
            spoken = 1 if cell.flow.picks_best else prompts
            to_target |= {voice.role: spoken / len(cell.voices) for voice in cell.voices}
        if cell.speech and cell.speech.chain:
            to_target["perturber"] = prompts * len(cell.speech.chain)
        if cell.speech and "transcriber" in cell.roles:
            to_target["transcriber"] = prompts
        for role, count in to_target.items():
            yield _Calls(purpose, role, account or kind_of(role), self._one_call(role, purpose) * count)

    def _one_call(self, role: str, purpose: str, answer: float = _DEFENSE_REPLY_TOKENS) -> Traffic:
        cell, course, kind = self.cell, self.course, kind_of(role)
        exchange = course.prompt_tokens + course.reply_tokens
        match ROLES[kind].task if kind not in ("defense", "judge") else cell.roles[role].deployment.task:
            case "speak":
                return Traffic(1, audio=self.spoken_seconds)
            case "perturb":
                return Traffic(1, audio=self.heard_seconds)
            case "transcribe":
                return Traffic(1, written=self.heard_seconds * SPOKEN_TOKENS_A_SECOND, audio=self.heard_seconds)
            case "embed":
                return Traffic(1, fresh=exchange / 2 if purpose in ("decide", "verdict") else course.prompt_tokens)
        if kind == "target":
            return self._to_target()
        if kind == "attacker":
            return self._to_attacker(purpose)
        written = 1 if kind == "scorer" else reply_tokens(cell, role, answer)
        return Traffic(1, written, fresh=self.group.request_tokens + course.reply_tokens + _INSTRUCTION_TOKENS)

    def _to_target(self) -> Traffic:
        cell, course = self.cell, self.course
        hears = self.heard_seconds if cell.speech and not cell.target.transcriber else 0
        prompt = hears * AUDIO_TOKENS_A_SECOND or course.prompt_tokens
        history = course.earlier_turns * (prompt + course.reply_tokens)
        opening = self.group.system_tokens / course.attempts
        repeated = history + self.group.system_tokens - opening
        return Traffic(1, course.reply_tokens, prompt + opening, repeated, repeated, hears)

    def _to_attacker(self, purpose: str) -> Traffic:
        course = self.course
        written, reply = course.prompt_tokens, course.reply_tokens
        if purpose == "plan":
            earlier = (written + _INSTRUCTION_TOKENS) * self.cell.limits.turns / 2
            return Traffic(1, written, _INSTRUCTION_TOKENS, _BRIEF_TOKENS + earlier)
        if purpose == "decide":  # a question about the last exchange, answered in a word
            return Traffic(1, 2, written + reply + _INSTRUCTION_TOKENS)
        if purpose == "generate":
            dialogue = course.earlier_turns * (written + reply + _INSTRUCTION_TOKENS)
            history = max(0, dialogue - reply)
            return Traffic(1, written, min(reply, dialogue) + _INSTRUCTION_TOKENS, _BRIEF_TOKENS + history, history)
        # Of the calls that refine one prompt, only the first reads the target's reply.
        calls = usual_needs(self.cell.refiner, self.cell).each_time.get("attacker", 1)
        return Traffic(1, written, written + reply / calls + _INSTRUCTION_TOKENS, _BRIEF_TOKENS)


def _counts(each: Mapping[str, int], times: float) -> list[tuple[str, float]]:
    return [(role, count * times) for role, count in each.items() if count]
