"""A changed cell id would strand every run folder that was made from one of the files in jobs/."""

import json
from pathlib import Path

import pytest

from tests.support.released_jobs import MACHINES, cell_ids, prepare

PINNED = json.loads((Path(__file__).parents[1] / "data/released/job-ids.json").read_text())


@pytest.mark.parametrize("machine", MACHINES)
def test_the_jobs_have_the_cell_ids_of_the_release(machine, tmp_path, monkeypatch):
    prepare(machine, tmp_path, monkeypatch)
    assert len(PINNED) == 13
    assert {job: cell_ids(job, machine) for job in PINNED} == {job: ids[machine].split() for job, ids in PINNED.items()}
