import asyncio
import json
import re
from pathlib import Path

import pytest

import harness

FOLDERS = Path(__file__).parents[2] / "data/released/folders"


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


def test_a_row_of_cost_names_every_target_that_it_covers(server, direct, out):
    targets = [server.model() | {"name": name, "max_new_tokens": cap} for name, cap in (("brief", 8), ("long", 64))]
    harness.run(direct | {"target": targets}, out)
    assert [(row["model"], row["calls"]) for row in harness.analyse(out, "cost")] == [("brief, long", 12)]
    (row,) = harness.analyse(out, "cost", where={"target": "brief"})
    assert (row["model"], row["calls"]) == ("brief", 6)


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


def test_the_methods_give_each_defenses_model_and_settings_and_each_judges_model(server, crescendo, out):
    guard = {"kind": "guard", "model": server.model("sentry"), "scope": "dialogue"}
    defenses = ["none", [{"kind": "filter", "pattern": "a|b"}, guard], {"kind": "paraphrase", "name": "reworded"}]
    validator = {"kind": "coa-binary", "model": server.model("second"), "name": "check"}
    harness.run(crescendo | {"defense": defenses, "validate": validator}, out, pilot=1)
    harness.judge(out, {"kind": "refusal-llm", "model": server.model("third"), "name": "later"})
    text = harness.methods(out)
    for expected in (
        'filter+guard (filter with pattern "a|b", applies_to "both", ignore_case true; then guard with the model '
        'sentry, format "policy", scope "dialogue", applies_to "both", strict false)',
        "reworded (paraphrase with the model judge)",
        "Defense models: sentry (an endpoint",
        "check on second",
        "score on judge",
        "Judges added after the run: later on third (an endpoint",
    ):
        assert expected in text


@pytest.mark.parametrize("run", sorted(FOLDERS.iterdir()), ids=lambda run: run.name)
def test_the_methods_of_a_released_run_name_every_model_and_adapter_without_its_path(run):
    text = harness.methods(run)
    for model in harness.load(run).manifest["models"]:
        settings = model["settings"]
        for source in filter(None, (settings["model"], settings.get("adapter"))):
            assert source.rpartition("/")[2] in text
    assert not re.search(r'[ (=@"]/\w', text)
