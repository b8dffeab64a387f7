"""The page of a paper-sized run, written to be shared."""

import pytest

import harness
from tests.support.paper_sized import SECRET

pytestmark = pytest.mark.browser


def test_a_page_without_transcripts_holds_no_secret_and_no_local_path(paper_run, paper_page, open_page, tmp_path):
    assert SECRET in open_page(paper_page).inner_text("#methods")
    harness.write_report(paper_run, path := tmp_path / "shared.html", format="html", transcripts=False)
    page = open_page(path)
    figures = page.locator("img").evaluate_all("images => images.map(image => atob(image.src.split(',')[1]))")
    assert len(figures) == 2
    everything = "".join([path.read_text(), page.content(), *figures]).lower()
    for private in (SECRET, "lighthouse", "code word for door", str(paper_run.parent)):
        assert private.lower() not in everything
    methods = page.inner_text("#methods")
    assert 'filter (pattern [hidden 1], applies_to "both", ignore_case true)' in methods
    for model in ("alder", "birch", "cedar", "coa-binary on smollm2-360m", "whisper-tiny", "en_US-ljspeech-medium"):
        assert model in methods
