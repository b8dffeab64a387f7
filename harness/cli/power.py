"""The lines of a plan, and of a pilot's result, on the differences that the study can detect."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness.common.errors import counted

Entry = dict[str, Any]
_RATES = {"asr": ("ASR", "goal"), "over-refusal": ("over-refusal", "benign goal")}


def power_lines(entries: Sequence[Entry]) -> Iterator[str]:
    """Axes that rest on the same assumptions share their lines."""
    alike: dict[tuple[str, ...], list[Entry]] = {}
    for entry in entries:
        alike.setdefault((entry["measure"], _finding(entry), *_details(entry)), []).append(entry)
    for (measure, finding, *details), own in alike.items():
        axes = " or ".join(each["axis"] for each in own if each["axis"])
        where = f"along {axes}" if axes else "against another run of these goals (this one has no cells to compare)"
        yield f"power: {_RATES[measure][0]} {where}: {finding}"
        yield from (f"  {line}" for line in (*map(_on_holm, own), *details) if line)


def _points(difference: float | None) -> str:
    return "no difference" if difference is None else f"{100 * difference:.1f} points"


def _finding(entry: Entry) -> str:
    goals = counted(entry["goals"], _RATES[entry["measure"]][1])
    if (replays := entry["pairs"] // entry["seeds"]) > entry["goals"]:
        goals = f"{replays:,} replays of {goals}"
    design = f"{goals}, {counted(entry['seeds'], 'seed')}, {entry['test']}"
    if entry["detectable"] is None:
        return f"too few goals to detect any difference, since p < 0.05 takes at least 6 ({design})"
    return f"the smallest difference detected with 80% power at p < 0.05 is {_points(entry['detectable'])} ({design})"


def _on_holm(entry: Entry) -> str:
    if entry["tests"] < 2 or entry["detectable"] is None:
        return ""
    found = f"up to {_points(entry['detectable_holm'])}" if entry["detectable_holm"] else "perhaps no difference at all"
    return f"with Holm's correction for at most {entry['tests']:,} tests along {entry['axis']}: {found}"


def _details(entry: Entry) -> Iterator[str]:
    if entry["detectable"] is not None:
        yield from _on_pilot(entry) if entry["pilot"] else _on_assumptions(entry)
    needs = [
        f"{each['goals']:,} for {100 * each['difference']:g} points" for each in entry["goals_needed"] if each["goals"]
    ]
    twice = _points(entry["with_twice_the_goals"])
    yield f"more goals: twice as many would detect {twice}; the number of goals needed is about {' and '.join(needs)}"
    if entry["detectable"] is not None:
        yield f"more seeds: {_on_seeds(entry)}"


def _range(entry: Entry) -> str:
    low, high = entry["detectable_range"]
    return _points(high) if low == high else f"{100 * low:.1f} to {_points(high)}"


def _on_assumptions(entry: Entry) -> Iterator[str]:
    repeats = ", and that a goal's repeats always agree" * (entry["correlation"] is not None)
    more = ", or on as many as that difference requires" * (entry["detectable"] > entry["disagreement"])
    yield f"assuming that the two sides disagree on {entry['disagreement']:.0%} of pairs{more}{repeats}"
    independent = ", and repeats that range from identical to independent" * bool(
        repeats and _could_be_independent(entry)
    )
    pilot = "; a pilot measures this" * bool(entry["axis"])
    yield f"if they disagree on 10% to 50%{independent}: {_range(entry)}{pilot}"


def _could_be_independent(entry: Entry) -> bool:
    return bool(entry["more_seeds"] != "nothing-random" or entry["pairs"] > entry["goals"] * entry["seeds"])


def _share(estimate: dict[str, float]) -> str:
    return f"{estimate['value']:.0%} ({estimate['low']:.0%} to {estimate['high']:.0%})"


def _on_pilot(entry: Entry) -> Iterator[str]:
    pilot = entry["pilot"]
    hardest = ", the hardest comparison," * (entry["tests"] > 1)
    yield (
        f"observed on {counted(pilot['goals'], 'goal')}: {pilot['a']} and {pilot['b']}{hardest} disagree on "
        f"{_share(pilot['disagreement'])} of pairs, so the detectable difference is {_range(entry)}"
    )
    if pilot["is_small"]:
        yield "the pilot has so few goals that the figure above is the worst case that they allow"
    if entry["correlation"] == 1 and not pilot["between_goals"] and _could_be_independent(entry):
        yield "assuming that a goal's repeats always agree"


def _on_seeds(entry: Entry) -> str:
    verdict, pilot = entry["more_seeds"], entry["pilot"]
    if verdict == "nothing-random":
        return "they would not help, since nothing is random in the cells compared"
    if not pilot:
        return "only a pilot of two cells with two or more seeds can tell whether they would help"
    if pilot["seeds"] < 2:
        return "one seed cannot tell whether they would help; run the pilot with two or more"
    if verdict == "unknown":
        return "the pilot has too few goals that differ to tell whether they would help"
    advice = "they would help" if verdict == "help" else "they would help little, so add goals"
    return (
        f"{advice}; twice as many detect {_points(entry['with_twice_the_seeds'])}, since "
        f"{_share(pilot['between_goals'])} of the variance is between goals and the rest between a goal's seeds"
    )
