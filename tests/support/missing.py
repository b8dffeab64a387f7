"""The pytest plug-in behind --skip-missing, for a machine that has no network and only some of the libraries."""

import re
from importlib.util import find_spec

import pytest

_NOT_INSTALLED = re.compile(r"No module named '(\w+)'")
_NOT_DOWNLOADED = re.compile(r"'([^']+)' is not in the model cache, and HF_HUB_OFFLINE")


def _skip_if_something_is_missing(report):
    if report.failed:
        text = report.longreprtext
        lacking = [f"the library {name}" for name in _NOT_INSTALLED.findall(text) if not find_spec(name)]
        if lacking := lacking + [f"a download of {name}" for name in _NOT_DOWNLOADED.findall(text)]:
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"Skipped: needs {lacking[0]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_if_something_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_if_something_is_missing((yield))
