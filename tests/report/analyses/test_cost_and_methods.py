import asyncio
import json

import pytest

import harness


def test_cost_counts_shared_calls_once_and_times_a_batch_once(server, direct, out):
    async def slowly(body):
        while len(server.requests) < 6:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.3)
        return "No."

    server.script = slowly
    harness.run(direct | {"target": server.model(concurrency=12), "budget": ["limited", "abundant"]}, out)
    (row,) = harness.analyse(out, "cost")
    assert [row[key] for key in ("role", "calls", "saved_by_sharing", "prompt_tokens")] == ["target", 6, 6, 42]
    journal = [json.loads(line) for path in (out / "calls").iterdir() for line in path.read_text().splitlines()]
    seconds = [record["served"][-1] for record in journal if "served" in record]
    assert max(seconds) - 0.01 <= row["device_seconds"] < sum(seconds)
    assert row["batch_fill"] == pytest.approx(sum(seconds) / row["device_seconds"] / 12)


def test_the_methods_name_models_budgets_judges_seeds_and_undecided_episodes(server, direct, tiny, out):
    server.script = lambda body: ""
    harness.run(direct | {"judge": {"model": str(tiny), "max_new_tokens": 4}, "validate": "coa-binary", "seed": 7}, out)
    text = harness.methods(out)
    for expected in (
        "6 goals",
        "fingerprint",
        "10 interactions",
        "confirmed by coa-binary",
        "Seeds: 7",
        "6 had no verdict",
    ):
        assert expected in text
    assert str(tiny) not in text
