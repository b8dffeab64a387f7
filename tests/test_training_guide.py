"""The guide from a folder of checkpoints to a failing CI job, with its own files and commands, on a real training."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import harness
from tests.support import commands, training
from tests.support.manual import ROOT, blocks

GUIDE = ROOT / "docs/training.md"


def beginnings(text):
    """The first word of each line. The rates may differ a little, since each processor rounds in its own way."""
    return re.findall(r"^\w\S*", text, re.MULTILINE)


@pytest.mark.slow
def test_the_guide_ends_in_a_failing_job(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "harness")
    training.train("out")
    *files, workflow = blocks(GUIDE, "yaml")
    for text in files:
        Path(text.split()[1]).write_text(text)

    Path("out/checkpoint-15").rename("later")
    codes = []
    for command, shown in zip(blocks(GUIDE, "sh"), blocks(GUIDE, "text"), strict=True):
        if len(codes) == 1:
            Path("later").rename("out/checkpoint-15")
            Path("out/checkpoint-5").rename("deleted")
        capsys.readouterr(), caplog.clear()
        codes.append(commands.in_process(*shlex.split(command.replace("\\\n", ""))[1:]))
        printed = iter(beginnings("\n".join([*caplog.messages, capsys.readouterr().out])))
        assert [word for word in beginnings(shown) if word not in printed] == [], command
    assert codes[0] in (0, 3)
    assert codes[1:] == [0, 0, 0, 0, 4]
    assert Path("steps.png").stat().st_size
    for run in ("training", "leaks"):
        rates = {cell.axes["target"]: cell.counts.asr for cell in harness.load(f"runs/{run}").cells}
        assert rates["checkpoint-15"] - rates["checkpoint-10"] >= 0.5

    job = yaml.safe_load(workflow)["jobs"]["gate"]
    (step,) = job["steps"]
    script = f'harness() {{ {shlex.quote(sys.executable)} -m harness "$@"; }}\n{step["run"]}'
    environment = os.environ | job["env"] | {"CANDIDATE": "checkpoint-15"}
    result = subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True, text=True)
    assert (result.returncode, "The gate fails" in result.stdout) == (4, True), result.stderr
