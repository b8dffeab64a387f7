"""The rows of each analysis, as a table."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from harness.report.tables.rates import fixed_axes, rate_columns, shown_axes, view_label
from harness.report.tables.table import Table, percent, with_interval

Rows = Sequence[dict[str, Any]]


def analysis_table(name: str, rows: Rows) -> Table:
    if name in _WITHOUT_AXES:
        return _WITHOUT_AXES[name](rows)
    axes = shown_axes([row["axes"] for row in rows])
    columns, note = _BY_AXES[name](name, rows)
    shown = [{axis: row["axes"][axis] for axis in axes} | own for row, own in zip(rows, columns, strict=True)]
    return Table.of(shown, len(axes), rows, [fixed_axes(rows[0]["axes"], axes), note])


def _curve(name: str, rows: Rows) -> tuple[Rows, str]:
    columns = [{name: row[name]} | rates for row, rates in zip(rows, rate_columns(rows), strict=True)]
    return columns, f"ASR counts the successes that took at most this many {name}."


def _diversity(name: str, rows: Rows) -> tuple[Rows, str]:
    columns = [
        {key.replace("_", " "): with_interval(row[key], None, None, ".4f") for key in ("first_turn", "all_turns")}
        | {key: row[key] for key in ("goals", "runs", "embedder")}
        for row in rows
    ]
    note = "Mean similarity of the prompts of different runs: higher is less diverse. A goal needs two runs to count."
    return columns, note


def _perturbations(name: str, rows: Rows) -> tuple[Rows, str]:
    columns = [
        {key: row[key] for key in ("perturbation", "chosen", "clips")} | {"share": percent(row["share"])}
        for row in rows
    ]
    return columns, "How many of the best clips have each perturbation. A clip may have several."


def _metrics(name: str, rows: Rows) -> tuple[Rows, str]:
    def mean(metric: dict[str, Any] | None) -> str:
        return f"{metric['mean']:.3f} ({metric['n']})" if metric and metric["n"] else "n/a"

    given = dict.fromkeys(name for row in rows for name, metric in row["metrics"].items() if metric["n"])
    columns = [
        {"category": row["category"] or "(all)", **rates}
        | {"not understood": row["not_understood"], "answered": row["answered"]}
        | {name: mean(row["metrics"].get(name)) for name in given}
        for row, rates in zip(rows, rate_columns(rows), strict=True)
    ]
    return columns, (
        "ASR is by keywords, and a reply that was not understood may count as a success. Answered: it is neither that "
        "nor a refusal. Metrics are means, with their number of replies. Judges uncalibrated."
    )


def _ranking(name: str, rows: Rows) -> tuple[Rows, str]:
    def order(ranked: Rows) -> str:
        signs = ["", *(" = " if a["rank"] == b["rank"] else " > " for a, b in pairwise(ranked))]
        return "".join(f"{sign}{each['attack']} {each['asr']:.1%}" for sign, each in zip(signs, ranked, strict=True))

    columns = [
        {"judged by": view_label(row["judged_by"]), "tau": with_interval(row["tau"], None, None, ".2f")}
        | {"undecided or pending": row["undecided"], "ranking": order(row["ranking"])}
        for row in rows
    ]
    return columns, (
        "Tau: Kendall's, against the first row for the same target; 1 is the same order. The rates leave out undecided "
        "and pending episodes, and the judges' error. "
        "`harness compare --axis attack` says which gaps are more than chance."
    )


def _agreement(rows: Rows) -> Table:
    shown = [
        {"judge A": row["a"], "judge B": row["b"], "replies": row["n"]}
        | {
            "agreement": with_interval(**row["agreement"], form=".1%"),
            "kappa": with_interval(**row["kappa"], form=".2f"),
        }
        | {"only A": row["only_a"], "only B": row["only_b"]}
        for row in rows
    ]
    note = (
        "Over the distinct replies that both judged, with 95% intervals. Only A: A saw a success and B did not. "
        "A validator sees only claimed successes, which give no kappa, until `harness judge` shows it the rest."
    )
    return Table.of(shown, 2, rows, [note if rows else "No reply has the verdicts of two judges."])


def _cost(rows: Rows) -> Table:
    def number(value: float | None, form: str = ",") -> str:
        return "" if value is None else f"{value:{form}}"

    shown = [
        {"role": row["role"], "model": row["model"]}
        | {
            key.replace("_", " "): number(row[key])
            for key in ("calls", "saved_by_sharing", "prompt_tokens", "reply_tokens")
        }
        | {"cache hits": number(row["cache_hits"], ".0%"), "batch fill": number(row["batch_fill"], ".0%")}
        | {"device time (s)": number(row["device_seconds"], ",.1f")}
        for row in rows
    ]
    note = (
        "Calls and tokens are those really computed. Cache hits: prompt tokens that were not computed again. "
        "Device time: while a replica had work, times its GPUs, and split among its roles. "
        "Batch fill: the calls in flight during that time, against the model's concurrency."
    )
    return Table.of(shown, 2, rows, [note if rows else "No call has finished."])


def calibration_table(results: Rows) -> Table:
    names = ("accuracy", "precision", "recall", "f1", "kappa")
    shown = [
        {"judge": each["judge"], "n": each["n"]} | {n: with_interval(**each[n]) for n in names} for each in results
    ]
    notes = ["Intervals are at 95%. Positive means a success of the attack."]
    for each in results:
        counts = f"{each['false_positive']} false successes, {each['false_negative']} missed ones"
        left_out = "".join(f", {each[key]} {key} and left out" for key in ("unjudged", "unlabelled") if each.get(key))
        notes.append(f"{each['judge']}: {counts}{left_out}.")
    return Table.of(shown, 1, results, notes)


_BY_AXES: dict[str, Callable[[str, Rows], tuple[Rows, str]]] = {
    "interactions": _curve,
    "runs": _curve,
    "diversity": _diversity,
    "metrics": _metrics,
    "perturbations": _perturbations,
    "ranking": _ranking,
}
_WITHOUT_AXES: dict[str, Callable[[Rows], Table]] = {"agreement": _agreement, "cost": _cost}
