from collections import Counter
from pathlib import Path

import pytest

import harness
from harness.report.measures.reader import RunReader


@pytest.mark.parametrize("with_transcripts", [True, False])
def test_a_page_reads_each_episode_once(tmp_path, monkeypatch, with_transcripts):
    read, records = Counter(), RunReader.records

    def counting(*arguments):
        for record in records(*arguments):
            read[record.cell, record.goal_id] += 1
            yield record

    monkeypatch.setattr(RunReader, "records", counting)
    judged = Path(__file__).parents[2] / "data/released/folders/judged"
    harness.write_report(judged, tmp_path / "page.html", format="html", transcripts=with_transcripts)
    assert list(read.values()) == [1] * harness.load(judged).status()["finished"]
