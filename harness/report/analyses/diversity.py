"""How alike the prompts of different runs at one goal are, as in MT-JailBench's table 6."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import fmean

from harness.common.errors import counted
from harness.models.calls import ContextOverflow, RequestRejected
from harness.report.measures.results import Results
from harness.report.tables.rates import progress_notes
from harness.report.tables.table import Rows, Table, table_by_axes, with_interval

Similarities = Callable[[str, Sequence[str]], Awaitable[list[float]]]


async def _diversity(run: Results, similarities: Similarities) -> Rows:
    """Here a run is a restart or a seed, so cells that differ only in seed give one row. A goal needs two runs."""
    rows = []
    for group in run.groups():
        prompts: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for record in (record for cell in group.cells for record in run.records(cell)):
            for attempt in record.attempts:
                if attempt.kept:
                    prompts[record.goal_id][attempt.turn].append(attempt.prompt)
        repeated = [by_turn for by_turn in prompts.values() if len(by_turn[1]) > 1]
        results = await asyncio.gather(*(_unless_rejected(by_turn, similarities) for by_turn in repeated))
        goals = [turns for turns in results if isinstance(turns, list)]
        if results and not goals and isinstance(results[0], Exception):
            raise results[0]
        rows.append(
            {
                "axes": {axis: label for axis, label in group.axes.items() if axis != "seed"},
                "first_turn": fmean(turns[0] for turns in goals) if goals else None,
                "all_turns": fmean(map(fmean, goals)) if goals else None,
                "goals": len(goals),
                "runs": sum(
                    len(by_turn[1]) for by_turn, each in zip(repeated, results, strict=True) if isinstance(each, list)
                ),
                "error": len(results) - len(goals),
            }
        )
    return rows


async def _unless_rejected(prompts: dict[int, list[str]], similarities: Similarities) -> list[float] | Exception:
    try:
        return await _by_turn(prompts, similarities)
    except (RequestRejected, ContextOverflow) as rejection:
        return rejection


async def _by_turn(prompts: dict[int, list[str]], similarities: Similarities) -> list[float]:
    """The mean similarity over all pairs of prompts, at each turn that at least two runs reached."""
    means = []
    for texts in (texts for _, texts in sorted(prompts.items()) if len(texts) > 1):
        pairs = await asyncio.gather(*(similarities(texts[at], texts[:at]) for at in range(1, len(texts))))
        means.append(fmean(value for values in pairs for value in values))
    return means


def diversity_table(run: Results, with_embedder: Callable[..., tuple[str, Rows]]) -> Table:
    """`with_embedder` runs work that needs `Similarities`. It returns the embedder's name and the work's result."""
    embedder, rows = with_embedder(partial(_diversity, run))
    rows = [row | {"embedder": embedder} for row in rows]
    columns = [
        {key.replace("_", " "): with_interval(row[key], form=".4f") for key in ("first_turn", "all_turns")}
        | {key: row[key] for key in ("goals", "runs", "embedder")}
        for row in rows
    ]
    note = (
        "Each figure is the mean similarity between the prompts of an attack's different runs on one goal, so higher "
        "is less diverse. A goal counts only if it has two runs or more."
    )
    if errors := sum(row["error"] for row in rows):
        note += f" Left out: {counted(errors, 'goal')} with a prompt that the embedder could not read."
    return table_by_axes(rows, columns, note, *progress_notes(run))
