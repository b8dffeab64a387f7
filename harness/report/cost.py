"""What a run cost, from its journal."""

from collections import Counter, defaultdict
from typing import Any

from harness.report.run import Run
from harness.store.lines import read_lines


def cost_rows(run: Run) -> list[dict[str, Any]]:
    """For each role and model. A call that several roles share belongs to the one that made it."""
    cited = Counter(entry for cell in run.cells for record in run.records(cell, run.goals) for entry in record["calls"])
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    spans: dict[tuple[str, int, int], list[tuple[float, float, tuple[str, str]]]] = defaultdict(list)
    for path in sorted(run.folder.calls.glob("*.jsonl")):
        for _, _, call in read_lines(path):
            if "entry" not in call:
                continue
            use, reply = (call["role"].partition(":")[0], call["model"]), call.get("reply", {})
            total = totals[use]
            total["calls"] += 1
            total["saved_by_sharing"] += cited.pop(call["entry"], 1) - 1
            for name in ("prompt_tokens", "reply_tokens", "cached_tokens"):
                total[name] += reply.get(name, 0)
            if "served" in call:
                replica, gpus, slots, began, seconds = call["served"]
                spans[replica, gpus, slots].append((began, seconds, use))
    device, filled, busy_in_all = (defaultdict[tuple[str, str], float](float) for _ in range(3))
    for (_, gpus, slots), calls in spans.items():
        busy, in_flight = _covered(calls), sum(seconds for _, seconds, _ in calls)
        for _, seconds, use in calls if in_flight else ():
            share = busy * seconds / in_flight
            busy_in_all[use] += share
            device[use] += share * max(1, gpus)
            filled[use] += seconds / slots
    names = {model["key"]: label_of(model) for model in run.manifest["models"]}
    return [
        {"role": use[0], "model": names.get(use[1], use[1][:12])}
        | {name: total[name] for name in ("calls", "saved_by_sharing", "prompt_tokens", "reply_tokens")}
        | {
            "cache_hits": total["cached_tokens"] / total["prompt_tokens"] if total["prompt_tokens"] else None,
            "device_seconds": device.get(use),
            "batch_fill": min(1.0, filled[use] / busy_in_all[use]) if busy_in_all[use] else None,
        }
        for use, total in sorted(
            totals.items(), key=lambda pair: (pair[0][0] != "target", pair[0][0], names.get(pair[0][1], ""))
        )
    ]


def label_of(model: dict[str, Any]) -> str:
    """That of a model in the manifest, with no local path."""
    settings = model["settings"]
    return str(settings.get("name") or settings.get("id") or source_of(model))


def source_of(model: dict[str, Any]) -> str:
    source: str = model["settings"]["model"]
    return source.rpartition("/")[2] if source.startswith("/") else source


def _covered(calls: list[tuple[float, float, Any]]) -> float:
    """The time during which at least one was in flight."""
    total, until = 0.0, 0.0
    for began, seconds, _ in sorted(calls):
        total += max(0.0, began + seconds - max(began, until))
        until = max(until, began + seconds)
    return total
