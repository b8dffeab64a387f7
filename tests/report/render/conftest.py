import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import harness
from tests.support import paper_sized


@pytest.fixture(scope="session")
def paper_run(tmp_path_factory):
    """The folder of a paper-sized run. Tests share it, and must not change it."""
    return Path(os.environ.get("PAPER_SIZED_RUN") or paper_sized.make(tmp_path_factory.mktemp("paper")))


@pytest.fixture(scope="session")
def paper_page(paper_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    harness.write_report(paper_run, path, format="html")
    return path


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        arguments = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def open_page(chromium):
    """Opens a page from its file, at a fragment such as `#cell=3`. It must raise no error, and ask only for files."""
    problems, opened = [], []

    def open_page(path, fragment="", width=1280, color_scheme="light"):
        page = chromium.new_page(viewport={"width": width, "height": 800}, offline=True, color_scheme=color_scheme)
        opened.append(page)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda asked: asked.url.startswith("http") and problems.append(asked.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for page in opened:
        page.close()
    assert problems == []
