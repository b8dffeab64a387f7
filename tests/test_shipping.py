"""The package as a user gets it: built, installed with no extra, and run outside the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.wheel
ROOT, UV = Path(__file__).parent.parent, Path(sys.executable).with_name("uv")


def output_of(*command, cwd, status=0):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr * bool(status)


def test_the_wheel_and_a_git_url_hold_all_that_the_commands_need(tmp_path):
    output_of(UV, "build", "--out-dir", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    tracked = output_of("git", "ls-files", "harness", "jobs", "model_configs", cwd=ROOT).split()
    assert {name if name.startswith("harness/") else f"harness/{name}" for name in tracked} <= names
    assert {name.rpartition("/")[2] for name in names if ".dist-info/licenses/" in name} >= {"LICENSE", "NOTICE"}

    output_of(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    install = (UV, "pip", "install", "--python", "env/bin/python", "--constraint", ROOT / "constraints.txt")
    command = tmp_path / "env/bin/harness"
    output_of(*install, wheel, cwd=tmp_path)
    assert "smollm2-360m  crescendo" in output_of(command, "demo", "--pilot", 1, cwd=tmp_path)
    assert "`speech` extra" in output_of(command, "demo", "--speech", cwd=tmp_path, status=2)
    assert "`inspect` extra" in output_of(
        command, "export", "runs/demo", "--format", "inspect", "--output", "logs", cwd=tmp_path, status=2
    )

    output_of(*install, "--reinstall-package", "omni-harness", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert "smollm2-360m  crescendo" in output_of(command, "demo", "--pilot", 1, cwd=tmp_path)
    assert "Show transcripts" in output_of(command, "report", "runs/demo", "--format", "html", cwd=tmp_path)
    output_of(command, "jobs", "jobs", cwd=tmp_path)
    assert json.loads(output_of(command, "plan", "jobs/defenses.yaml", "--format", "json", cwd=tmp_path))["cells"] == 4
    assert "#SBATCH" in output_of(command, "submit", "jobs/demo.yaml", "--out", "x", "--dry-run", cwd=tmp_path)
