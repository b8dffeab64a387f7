import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import harness
from harness.cli import app
from harness.report.catalog import ANALYSES, EXPORTS, FORMATS
from tests.support import commands

RUN = str(Path(__file__).parents[1] / "data/released/folders/attacks")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def write_tsv(report, file):
    for row in [map(" ".join, report.table.headings), *report.table.rows]:
        print(*row, sep="\t", file=file)


def test_one_registration_gives_a_format_to_every_command_and_to_python(tmp_path, monkeypatch):
    monkeypatch.setattr(FORMATS, "_items", dict(FORMATS._items))
    FORMATS.register("tsv", write_tsv)

    harness.write_report(RUN, tmp_path / "python.txt", format="tsv")
    written = (tmp_path / "python.txt").read_text()
    assert "\tASR\t95% CI\t" in written
    assert command("report", RUN, "--format", "tsv") == written
    command("report", RUN, "--output", tmp_path / "by-suffix.tsv")
    assert (tmp_path / "by-suffix.tsv").read_text() == written
    assert "\ta\tb\t" in command("compare", RUN, "--axis", "attack", "--format", "tsv")
    assert command("analyse", RUN, "cost", "--format", "tsv").startswith("role\tmodel\t")


@pytest.mark.parametrize(
    ("arguments", "output", "warned_of"),
    [
        (["report", RUN], "report.pdf", ["table"]),
        (["export", RUN], "episodes.xlsx", ["jsonl"]),
        (["compare", RUN, "--axis", "attack"], "differences.csv", ["table"]),
        (["analyse", RUN, "cost", "--format", "csv"], "cost.csv", []),
        (["analyse", RUN, "cost"], "cost.txt", []),
        (["report", RUN], "report.txt", []),
        (["report", RUN], "report.csv", []),
    ],
)
def test_a_file_whose_suffix_belies_its_format_gets_a_warning(arguments, output, warned_of, tmp_path, caplog):
    assert not commands.in_process(*arguments, "--output", tmp_path / output)
    assert re.findall(r"the file gets the format (\w+)", caplog.text) == warned_of


def test_an_analysis_as_html_is_a_page_with_only_its_table():
    page = command("analyse", RUN, "cost", "--format", "html")
    assert (page.count("<table>"), "saved by sharing" in page, "<script" in page) == (1, True, False)


@pytest.mark.parametrize("arguments", [("report", "no-run"), ("compare", "no-run"), ("calibrate", "no-file")])
def test_a_wrong_format_is_refused_before_any_work(arguments):
    with pytest.raises(harness.InputError, match="unknown format 'latx'; did you mean 'latex'"):
        command(*arguments, "--format", "latx")


@pytest.mark.parametrize("registry", [FORMATS, EXPORTS, ANALYSES])
def test_every_built_in_name_loads(registry):
    assert all(map(registry.get, registry.names()))


def test_help_lists_the_formats_without_importing_them():
    arguments = [sys.executable, "-X", "importtime", "-m", "harness", "report", "--help"]
    shown = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "--format table|json|markdown|csv|latex|html" in shown.stdout
    assert "harness.report.catalog" in imported
    assert not imported & {"harness.report.render", "harness.records", "numpy", "matplotlib"}
