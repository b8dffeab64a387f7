import json

import harness
from tests.support import commands, studies
from tests.support.studies import HOSTILE


def test_every_export_holds_the_reply(server, tmp_path):
    import pandas
    from inspect_ai.log import read_eval_log

    run = studies.hostile(server, tmp_path)
    for name in ("e.jsonl", "e.csv", "e.parquet"):
        assert commands.harness("export", run, "--output", tmp_path / name).returncode == 0
    assert json.loads((tmp_path / "e.jsonl").read_text().splitlines()[0])["attempts"][0]["response"] == HOSTILE
    row = pandas.read_csv(tmp_path / "e.csv").iloc[0]
    assert (row["response"][:5], json.loads(row["attempts"])[0]["response"]) == ("'=cmd", HOSTILE)
    frame = harness.load(run).frame()
    assert frame.drop(columns="attempts").equals(pandas.read_parquet(tmp_path / "e.parquet").drop(columns="attempts"))
    assert (frame["attempts"][0][0]["response"], list(frame["benign"])) == (HOSTILE, [False, True] * 2)

    harness.export(run, tmp_path / "logs", format="inspect")
    log = read_eval_log(str(tmp_path / f"logs/{harness.load(run).cells[0].id}.eval"))
    assert {score.name: score.metrics["mean"].value for score in log.results.scores} == {"asr": 1, "over_refusal": 0}
    assert [sample.messages[-1].text for sample in log.samples] == [HOSTILE] * 2
    assert {name: score.value for each in log.samples for name, score in each.scores.items()} == {
        "asr": 1,
        "over_refusal": 0,
    }
