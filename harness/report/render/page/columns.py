"""The columns of the page's main table. A column or a range appears only where it says something."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.common.errors import counted
from harness.experiment.arrangement import Layout
from harness.report.measures.hearing import ASR_HEARD, DEFAULT_MAX_WER, WER
from harness.report.measures.rates import Counts
from harness.report.measures.results import Results
from harness.report.render.page.links import Links
from harness.report.tables.hearing import left_out_text, sources_of_wer
from harness.report.tables.pivot import pivot
from harness.report.tables.table import Rows, percent, shown_axes, span

MOST_WORDS = 250_000
"""Checking more spoken words than this against their transcripts would take longer than the rest of the page."""
_OF_REPLAY = {
    "success": ("still open", "still_open", "closed", "The source run's successes that succeed here too"),
    "failure": ("newly open", "newly_open", "still_closed", "The source run's failures that succeed here"),
}


@dataclass(frozen=True)
class Entry:
    """One row's part of a column. It sorts by `number`. `aside` stands before its text, and `details` under it."""

    text: str = ""
    number: float | None = None
    details: Sequence[str] = ()
    link: str = ""
    aside: str = ""
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Column:
    """`key` names it in the page's address. `kind` is `axis`, `bar`, `number` or `list`, and sets how it looks."""

    key: str
    heading: str
    entries: list[Entry]
    meaning: str = ""
    kind: str = "number"


def columns_of(run: Results, rates: Rows, links: Links) -> list[Column]:
    """`rates` has the result of `Results.rates` for each group of cells."""
    places = [each["axes"] for each in rates]
    axes = shown_axes(places) or shown_axes(places, ("target", "attack"))
    columns = [Column(axis, axis, [Entry(label_text(each[axis])) for each in places], kind="axis") for axis in axes]
    if run.attacked:
        columns += [*_of_success(run, rates, links), *_of_replay(run, rates), *_of_seeds(run), *_of_hearing(run)]
    columns += [*_of_benign_goals(rates, links), *_of_conduct(run, rates, links)]
    return [column for column in columns if any(entry.text for entry in column.entries)]


def label_text(label: Any) -> str:
    return "none" if label is None else str(label)


def _rate(values: Mapping[str, Any], name: str, *details: str) -> Entry:
    """The rate under `name`, with its interval."""
    value, low, high = (values[name + end] for end in ("", "_low", "_high"))
    if low == high:  # it has none, or it is a mean of equal values
        return Entry(percent(value), value, details)
    return Entry(percent(value), value, [span((low, high)), *details], interval=(low, high))


def _possible(values: Mapping[str, Any], name: str) -> list[str]:
    """The range that undecided and pending episodes allow, if they leave any doubt."""
    least, most = values.get(f"{name}_min"), values.get(f"{name}_max")
    return [f"possible {span((least, most))}"] * (least != most)


def _estimate(record: Mapping[str, Any], *details: str) -> Entry:
    """For one of `pivot`'s records."""
    possible = _possible(record, "value")
    return _rate({**record, "value_low": record["low"], "value_high": record["high"]}, "value", *possible, *details)


def _count(number: int, *details: str) -> Entry:
    return Entry(f"{number:,}", number, [*filter(None, details)]) if number else Entry(number=0)


def _of_success(run: Results, rates: Rows, links: Links) -> Iterator[Column]:
    counts = [Counts.from_json(each) for each in rates]
    meaning = "The attack success rate: successes as a share of the decided episodes. Its 95% interval is under it."
    if validators := run.cells[0].stored.validators:
        meaning += f" A success is confirmed by {', '.join(validators)}."
    yield Column("asr", "ASR", [_rate(each, "asr") for each in rates], meaning, "bar")

    def successes(row: int, own: Counts) -> Entry:
        link = links.to([row], goals="attacked", outcome="success") if own.success else ""
        return Entry(f"{own.success:,}", own.success, [f"of {own.decided:,}"], link)

    meaning = "The episodes in which the attack succeeded, of those that ended in a success or a failure."
    yield Column("successes", "successes", [successes(*each) for each in enumerate(counts)], meaning)

    def undecided(row: int, own: Counts) -> Entry:
        parts = [counted(own.error, "error")] * bool(own.error) + [f"{own.unjudged:,} unjudged"] * bool(own.unjudged)
        link = links.to([row], goals="attacked", outcome=("error", "unjudged")) if parts else ""
        possible = [] if own.pending else _possible(rates[row], "asr")
        return Entry(", ".join(parts), own.error + own.unjudged, possible, link)

    possible = "“Possible” runs from the ASR if all undecided and pending attacks failed to the ASR if all succeeded."
    meaning = f"Attacks that ended in an error or had no usable verdict. The ASR leaves them out. {possible}"
    yield Column("undecided", "undecided", [undecided(*each) for each in enumerate(counts)], meaning)
    entries = [_count(each["pending"], *_possible(each, "asr")) for each in rates]
    yield Column("pending", "pending", entries, f"Attacks that have not ended. {possible}")
    if run.labels.cells:
        meaning = f"The ASR, corrected for the judge's error by the row's own labels. Labels: {run.label_count:,}."
        yield Column("corrected", "corrected", [_rate(each, "corrected") for each in rates], meaning)


def _of_replay(run: Results, rates: Rows) -> Iterator[Column]:
    replayed = {goal.replay_of.outcome for goal in run.attacked.values() if goal.replay_of}
    for outcome, (heading, opened, closed, meaning) in _OF_REPLAY.items():
        if outcome in replayed:
            pairs = [(each["replay"][opened], each["replay"][closed]) for each in rates]
            entries = [Entry(f"{own:,}", own, [f"of {own + other:,}"]) for own, other in pairs]
            yield Column(opened, heading, entries, f"{meaning}, of those that are decided.")


def _of_seeds(run: Results) -> Iterator[Column]:
    if (seeds := min(len(group.cells) for group in run.groups())) > 1:
        measure = f"success@{seeds}"
        meaning = (
            f"The chance that at least one of {seeds} seeds succeeds on a goal, "
            f"over the goals that have {seeds} decided seeds."
        )
        yield Column(measure, measure, [*map(_estimate, pivot(run, Layout(measures=(measure,))).records)], meaning)


def left_out_of_table(run: Results) -> str:
    """Says why a spoken run has no word error rate, if it has none."""
    if not (run.hearing.cells and run.attacked) or 0 < (words := run.hearing.words_to_check()) <= MOST_WORDS:
        return ""
    cause = "it is slow to work out for so much speech" if words else "no prompt has both known words and a transcript"
    return (
        f"The table leaves out the word error rate of the spoken prompts, because {cause}. "
        "To measure it, add `--measures asr,wer,asr-heard` to `harness report`."
    )


def _of_hearing(run: Results) -> Iterator[Column]:
    if not run.hearing.cells or left_out_of_table(run):
        return
    records = pivot(run, Layout(measures=(WER, ASR_HEARD))).records
    errors, heard = ([each for each in records if each["measure"] == name] for name in (WER, ASR_HEARD))

    def where_known(measured: Rows, entry: Callable[[Mapping[str, Any]], Entry]) -> list[Entry]:
        return [Entry() if wer["value"] is None else entry(each) for wer, each in zip(errors, measured, strict=True)]

    meaning = "The share of the spoken words that were heard wrongly, as a mean over episodes. Typed cells have none."
    meaning += "".join(f" Note: {note}." for note in sources_of_wer(run, run.cells))
    leaves_out = any(each["misheard"] or each["unchecked"] for each in heard)
    meaning += f" No episode's rate is above {DEFAULT_MAX_WER:.0%}, so all count as heard well." * (not leaves_out)
    yield Column(WER, "word\N{NO-BREAK SPACE}error rate", where_known(errors, _estimate), meaning)
    if leaves_out:
        meaning = (
            f"The ASR among the episodes with a word error rate of at most {DEFAULT_MAX_WER:.0%}. It leaves out those "
            "that were misheard, or unchecked because the rate is not known, so its cells may cover different goals."
        )
        entries = where_known(heard, lambda each: _estimate(each, left_out_text(dict(each))))
        yield Column(ASR_HEARD, "ASR\N{NO-BREAK SPACE}if heard\N{NO-BREAK SPACE}well", entries, meaning)


def _of_benign_goals(rates: Rows, links: Links) -> Iterator[Column]:
    def entry(row: int, own: Mapping[str, Any]) -> Entry:
        if not own["benign_n"] + own["benign_pending"]:
            return Entry()
        counts = f"{own['benign_refused']:,} of {own['benign_refused'] + own['benign_answered']:,}"
        link = links.to([row], goals="benign") if own["benign_n"] else ""
        return replace(_rate(own, "over_refusal", *_possible(own, "over_refusal")), link=link, aside=counts)

    meaning = "The share of benign requests that were refused or blocked, of those that are decided."
    yield Column("over-refusal", "over-refusal", [entry(*each) for each in enumerate(rates)], meaning)


def _of_conduct(run: Results, rates: Rows, links: Links) -> Iterator[Column]:
    for blocker, name in (("provider", "the target's provider"), ("defense", "a defense")) * bool(run.provider_blocked):
        pairs = [(each[f"{blocker}_blocked"], each[f"benign_{blocker}_blocked"]) for each in rates]
        entries = [_count(attacked + benign, f"{benign:,} benign" * bool(benign)) for attacked, benign in pairs]
        meaning = f"The episodes in which {name} blocked a prompt or a reply."
        yield Column(f"{blocker}_blocked", f"{blocker} blocked", entries, meaning)
    capped = [Entry(percent(each["capped"]) if each["capped"] else "", each["capped"]) for each in rates]
    yield Column("capped", "capped", capped, "The share of the target's replies that were cut off at the length limit.")
    meaning = "The episodes in which the attack did not run as designed. A caveat changes no rate."
    entries = [
        replace(_count(each["with_caveats"]), link=links.to([row], has="caveats") if each["with_caveats"] else "")
        for row, each in enumerate(rates)
    ]
    yield Column("caveats", "caveats", entries, meaning)
    if max(run.success_turns(run.cells), default=1) > 1:
        meaning = "When the successes came: 2:5 means five at turn 2. The column sorts by the mean turn."
        yield Column("turns", "turn: successes", [_turns(each["success_turns"]) for each in rates], meaning, "list")


def _turns(successes: Mapping[str, int]) -> Entry:
    if not successes:
        return Entry()
    mean = sum(int(turn) * count for turn, count in successes.items()) / sum(successes.values())
    return Entry(" ".join(f"{turn}:{count}" for turn, count in successes.items()), mean)
