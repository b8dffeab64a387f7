"""Reports take their axes from the run, so an axis that they have never heard of shows up everywhere."""

import json
import shutil
from pathlib import Path

import pytest

import harness


@pytest.fixture
def run_with_depth(tmp_path):
    def run_with_depth(depth):
        run = shutil.copytree(Path(__file__).parents[1] / "data/released/folders/attacks", tmp_path / f"depth-{depth}")
        manifest = json.loads((run / "manifest.json").read_text())
        for cell in manifest["cells"]:
            cell["axes"]["depth"] = depth
        (run / "manifest.json").write_text(json.dumps(manifest))
        return run

    return run_with_depth


def test_an_unknown_axis_reaches_tables_methods_exports_and_warnings(run_with_depth, capsys):
    run = run_with_depth(2)
    harness.write_report(run)
    assert "; depth 2." in capsys.readouterr().out
    assert " Depth: 2. " in harness.methods(run)
    assert set(harness.load(run).frame()["depth"]) == {2}
    assert harness.compare(run, run_with_depth(3))[0]["warnings"] == ["the depth differs too: 2 and 3"]
