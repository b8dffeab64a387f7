"""What a run cost, from its journal."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

from harness.engine.roles import kind_of
from harness.report.analyses.used_models import label_of, models_of
from harness.report.measures.results import Results
from harness.report.tables.table import Rows, Table
from harness.store.damage import parse_call_cost
from harness.store.folder import read_calls
from harness.store.lines import files_of_lines, read_lines

_COUNTS = ("calls", "saved_by_sharing", "reused", "prompt_tokens", "reply_tokens")


@dataclass(slots=True)
class _Total:
    calls: int = 0
    saved_by_sharing: int = 0
    reused: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cached_tokens: int = 0
    seconds_on: dict[tuple[str, int, int], float] = field(default_factory=lambda: defaultdict(float))


def cost_table(run: Results) -> Table:
    """A row for each role and model. A call that several roles share belongs to the one that made it."""
    ended = [episode for cell in run.cells for episode in run.ended(cell.id, run.goals)]
    cited = Counter(chain.from_iterable(read_calls(ended)))
    totals: dict[tuple[str, str], _Total] = defaultdict(_Total)
    spans: dict[tuple[str, int, int], list[tuple[float, float]]] = defaultdict(list)
    is_selection, kind_of_role = bool(run.selection), cache(kind_of)
    for path in files_of_lines(run.folder.calls):
        for _, _, call in read_lines(path, b'{"entry"', parse_call_cost):
            if served := call.served:
                name, gpus, slots, began, seconds = served
                spans[name, gpus, slots].append((began, seconds))
            if is_selection and call.entry not in cited:
                continue
            total = totals[kind_of_role(call.role), call.model]
            total.saved_by_sharing += cited.pop(call.entry, 1) - 1
            if call.reused_from is not None:
                total.reused += 1
                continue
            total.calls += 1
            if reply := call.reply:
                total.prompt_tokens += reply.prompt_tokens
                total.reply_tokens += reply.reply_tokens
                total.cached_tokens += reply.cached_tokens
            if served:
                total.seconds_on[name, gpus, slots] += seconds
    # A replica's busy time is split among its calls by how long each was in flight.
    busy_share = {replica: _covered(own) / (sum(seconds for _, seconds in own) or 1) for replica, own in spans.items()}
    rows = []
    for (role, model), total in totals.items():
        times = [(seconds, busy_share[replica], *replica[1:]) for replica, seconds in total.seconds_on.items()]
        busy = sum(seconds * share for seconds, share, *_ in times)
        device_seconds = sum(seconds * share * max(1, gpus) for seconds, share, gpus, _ in times)
        row: dict[str, Any] = {"role": role, "model": _name_of(model, role, run)}
        row |= {name: getattr(total, name) for name in _COUNTS}
        row["cache_hits"] = total.cached_tokens / total.prompt_tokens if total.prompt_tokens else None
        row["device_seconds"] = device_seconds if times else None
        row["batch_fill"] = min(1.0, sum(seconds / slots for seconds, *_, slots in times) / busy) if busy else None
        rows.append(row)
    return _table(sorted(rows, key=lambda row: (row["role"] != "target", row["role"], row["model"])), run)


def _name_of(key: str, role: str, run: Results) -> str:
    """The journal knows a model by its weights. So one row covers all targets that differ only in name or decoding."""
    models = [model for model in (*run.manifest.models, *chain(*run.later.models.values())) if model.key == key]
    in_role = [model for model in models_of(run) if (model.key, model.role) == (key, role)]
    return ", ".join(dict.fromkeys(label_of(model, run) for model in in_role or models[:1])) or key[:12]


def _covered(calls: list[tuple[float, float]]) -> float:
    """The time during which at least one call was in flight."""
    total, until = 0.0, 0.0
    for began, seconds in sorted(calls):
        if (ended := began + seconds) > until:
            total, until = total + ended - max(began, until), ended
    return total


def _table(rows: Rows, run: Results) -> Table:
    def number(value: float | None, form: str = ",") -> str:
        return "" if value is None else f"{value:{form}}"

    has_reused = any(row["reused"] for row in rows)
    counts = [key for key in _COUNTS if has_reused or key != "reused"]
    shown = [
        {"role": row["role"], "model": row["model"]}
        | {key.replace("_", " "): number(row[key]) for key in counts}
        | {"cache hits": number(row["cache_hits"], ".0%"), "batch fill": number(row["batch_fill"], ".0%")}
        | {"device time (s)": number(row["device_seconds"], ",.1f")}
        for row in rows
    ]
    note = (
        "Calls and tokens count only what was really computed. Cache hits is the share of prompt tokens that were "
        "not computed again. Device time is the time for which a replica had work, times its number of GPUs, split "
        "among its roles. Batch fill is the mean number of calls in flight during that time, as a share of the "
        "model's concurrency."
    )
    note += " Reused counts the calls taken from other runs, whose tokens and time are not counted here." * has_reused
    selected = [f"{each} Only the calls of its ended episodes are counted." for each in run.selection_notes()]
    return Table.of(shown, 2, rows, [note if rows else "No call has finished.", *selected])
