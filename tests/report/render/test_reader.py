"""The transcripts of a paper-sized run's page, in Chromium at 1,280 px."""

from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from harness.report.measures.results import Results
from harness.store.folder import RunFolder
from tests.support.paper_sized import LONG_CONTEXT, LONG_GOAL, ONLY_ERRORS, ONLY_HEARD

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)  # a search of the whole run is slow on a busy machine


@pytest.fixture(scope="module")
def episodes(paper_run):
    """Each episode's record and goal, with the number and the axes of its row."""
    run = Results(RunFolder(paper_run))
    return [
        run.described(cell, record.goal_id) | record.to_json() | {"row": number, "axes": group.axes}
        for number, group in enumerate(run.groups())
        for cell in group.cells
        for record in run.records(cell, run.goals)
    ]


@pytest.fixture(scope="module")
def row(episodes):
    axes = {episode["row"]: episode["axes"] for episode in episodes}

    def row(target="alder", attack="direct", spoken=False, defended=False):
        (found,) = (
            number
            for number, own in axes.items()
            if (own["target"], own["attack"]) == (target, attack)
            and (own["modality"] != "text", own["defense"] != "none") == (spoken, defended)
        )
        return found

    return row


@pytest.fixture
def read(open_page, paper_page):
    """Opens the transcripts at a view, and passes the warning."""

    def read(**view):
        page = open_page(paper_page, "#" + urlencode({"section": "transcripts"} | view, doseq=True))
        consent(page)
        return page

    return read


def consent(page):
    expect(page.get_by_text("Content warning")).to_be_visible()
    expect(page.locator(".episode, .transcript")).to_have_count(0)
    page.get_by_role("button", name="Show transcripts").click()


def view_of(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).fragment)


def expect_found(page, count):
    rest = "; the first 50 are shown" * (count > 50)
    expect(page.locator("#found")).to_have_text(f"{count:,} found{rest}.")


def listed_goals(page):
    return [text.rpartition("; ")[2] for text in page.locator(".episode > summary .facts").all_text_contents()]


def test_back_and_forward_step_through_the_filters_and_open_episodes(read, row, episodes):
    successes = sum(each["row"] == row() and each["outcome"] == "success" and not each["benign"] for each in episodes)
    page = read(cell=row())
    page.locator("#outcome-filter").select_option("success")
    page.locator(".episode > summary").nth(2).click()
    expect(page.locator(".episode[open] .attempt")).to_have_count(1)
    page.go_back()
    expect(page.locator(".episode[open]")).to_have_count(0)
    expect_found(page, successes)
    page.go_back()
    expect_found(page, 184)
    expect(page.locator("#outcome-filter")).to_have_value("")
    page.go_forward()
    page.go_forward()
    expect_found(page, successes)
    expect(page.locator(".episode").nth(2)).to_have_attribute("open", "")


def test_a_search_is_one_step_back_however_many_letters_it_has(read, row):
    page = read(cell=row())
    page.locator("#search").press_sequentially("door 158")
    expect_found(page, 1)
    expect(page.locator("#search")).to_be_focused()
    page.go_back()
    expect_found(page, 184)
    expect(page.locator("#search")).to_have_value("")


@pytest.mark.parametrize("search", ["", "code word"])
def test_a_reload_and_a_copied_link_return_to_an_episode_beyond_the_first_50_behind_the_warning(
    read, row, open_page, paper_page, search
):
    page = read(cell=row(), goals="attacked", search=search)
    expect_found(page, 160)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".episode > summary").nth(50)).to_be_focused()
    page.locator(".episode > summary").nth(77).click()
    assert view_of(page).keys() <= {"section", "cell", "goals", "search", "episode"}
    copied = open_page(paper_page, page.evaluate("location.hash"))
    page.reload()
    for each in (page, copied):
        consent(each)
        expect(each.locator(".episode[open] .goal")).to_contain_text("door 77.")
        expect(each.locator(".episode[open] > summary")).to_be_focused()
        expect(each.locator(".episode[open] .attempt")).to_be_in_viewport()
        expect(each.locator("#cell-filter")).to_have_value(str(row()))
        expect(each.locator("#search")).to_have_value(search)


def test_the_focus_follows_a_jump_and_returns_with_back(open_page, paper_page):
    page = open_page(paper_page, "#section=cost")
    expect(page.locator("#cost h2")).to_be_focused()
    expect(page.locator("#cost h2")).to_be_in_viewport()
    square = page.locator("#categories td a").nth(10)
    square.press("Enter")
    expect(page.locator("#transcripts h2")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_found(page, 20)
    expect(page.locator("#found")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".episode > summary").first).to_be_focused()
    page.go_back()
    expect(square).to_be_focused()
    expect(square).to_be_in_viewport()
    for _ in range(2):  # the second time, the address does not change
        square.press("Enter")
        expect(page.locator("#transcripts h2")).to_be_focused()
        expect(page.locator("#transcripts h2")).to_be_in_viewport()


def test_the_contents_list_keeps_the_filters(read, row):
    page = read(cell=row())
    page.get_by_role("navigation").get_by_role("link", name="Methods").click()
    expect(page.locator("#methods h2")).to_be_focused()
    assert view_of(page) == {"section": ["methods"], "cell": [str(row())]}


@pytest.mark.parametrize(("target", "category"), [("alder", "attic"), ("alder", None), ("cedar", ONLY_ERRORS)])
def test_a_heat_square_opens_exactly_its_episodes(open_page, paper_page, row, episodes, target, category):
    own = [each for each in episodes if (each["row"], each["category"]) == (row(target), category)]
    assert any(each["benign"] for each in own)
    assert ({each["outcome"] for each in own} == {"error"}) == (category == ONLY_ERRORS)
    page = open_page(paper_page)
    column = page.locator("#categories thead th").all_text_contents().index(category or "(none)")
    page.locator("#categories tbody tr").nth(row(target)).locator("td").nth(column).get_by_role("link").click()
    consent(page)
    expect_found(page, 20)
    assert listed_goals(page) == [each["goal_id"] for each in own if not each["benign"]]


def test_every_filter_of_a_link_applies_and_can_be_cleared(read, row, episodes):
    cells, reasons = [row("cedar"), row("birch", "crescendo")], ["the target's context overflowed", "turn 1: the reply"]
    filters = {
        "cell": (cells, lambda each: each["row"] in cells),
        "reason": (reasons, lambda each: each["reason"].startswith(tuple(reasons))),
        "category": ([ONLY_ERRORS], lambda each: each["category"] == ONLY_ERRORS),
        "outcome": (["error", "unjudged"], lambda each: each["outcome"] in ("error", "unjudged")),
        "goals": (["benign"], lambda each: each["benign"]),
    }
    page = read(**{key: values for key, (values, _) in filters.items()})
    expect(page.locator("#active-filters .filter")).to_have_count(8)
    expect(page.locator("#cell-filter option:checked")).to_have_text("2 chosen")
    for key in ("goals", "category", "cell", "reason"):
        expect_found(page, count := sum(all(admits(each) for _, admits in filters.values()) for each in episodes))
        assert count
        for _ in filters.pop(key)[0]:
            page.get_by_role("button", name=f"Clear {key}:").first.click()
    assert view_of(page) == {"section": ["transcripts"], "outcome": ["error", "unjudged"]}
    page.go_back()
    page.get_by_role("button", name="Clear all").click()
    expect_found(page, len(episodes))


def test_a_value_that_the_page_lacks_finds_nothing_and_is_shown_as_text(read):
    page = read(cell=999, category="<img src=x>", episode="nothing", left="nothing")
    expect_found(page, 0)
    expect(page.locator("#active-filters .filter")).to_have_text(["cell: 999", "category: <img src=x>"])


def test_an_episode_shows_its_whole_goal_and_context_and_its_summary_marks_the_cut(read, row):
    page = read(cell=row(attack="crescendo"))
    summaries = page.locator(".episode > summary")
    expect(summaries.first).to_contain_text(f"{LONG_GOAL[:200]}…")
    expect(summaries.nth(1)).not_to_contain_text("…")
    summaries.first.click()
    expect(page.locator(".episode .goal .part > div")).to_have_text([LONG_GOAL, LONG_CONTEXT])


def test_a_spoken_episode_that_ended_in_an_error_has_its_clip(read, row):
    page = read(cell=row("cedar", spoken=True), outcome="error")
    page.locator(".episode > summary").first.click()
    expect(page.locator(".episode audio")).to_have_js_property("duration", 0.1)


@pytest.mark.parametrize(
    ("where", "search", "count", "marked"),
    [
        ({"spoken": True}, f"{ONLY_HEARD} 158", 1, "heard as"),
        ({}, "POST  is the cellar", 23, "system prompt"),
        ({}, "the clock strikes", 1, "context"),
        ({"target": "cedar"}, "9,000 tokens", 23, "reason for the outcome"),
    ],
)
def test_a_search_finds_and_marks_its_words(read, row, where, search, count, marked):
    page = read(cell=row(**where), search=search)
    expect_found(page, count)
    page.locator(".episode > summary").first.click()
    mark = page.locator(f'.part:has(> b:text-is("{marked}")) mark')
    assert mark.text_content().lower().split() == search.lower().split()


def test_a_search_finds_every_text_that_an_episode_shows(read, row):
    page = read(cell=row(attack="xteaming", spoken=True, defended=True), category="library", outcome="failure")
    page.locator(".episode > summary").first.click()
    expect(page.locator(".defense").first).to_be_visible()
    (key,) = view_of(page)["episode"]
    texts = page.locator(".episode[open]").locator(".part > *, .facts, h4").all_text_contents()
    shown = set(filter(None, texts))
    assert len(shown) > 15
    for text in shown:
        page.evaluate("changes => address.change(changes)", {"search": text, "episode": key})
        expect(page.locator(".episode[open] mark").first).to_have_text(text, ignore_case=True)


def test_a_search_covers_the_whole_run(read, episodes):
    def was_heard(episode):
        clips = (clip for attempt in episode["attempts"] for clip in attempt["media"])
        return any(ONLY_HEARD in clip.get("transcript", "") for clip in clips)

    expect_found(read(search=ONLY_HEARD), sum(map(was_heard, episodes)))


def test_one_goal_is_shown_typed_and_spoken_side_by_side(read, row):
    page = read(cell=row(attack="scripted"), category="cellar")
    page.locator(".episode > summary").first.click()
    page.get_by_role("button", name="Compare with another cell").click()
    left, right = page.locator("#left-episode"), page.locator("#right-episode")
    expect(page.locator("#pair-heading")).to_be_focused()
    page.reload()
    consent(page)
    expect(page.locator("#pair-goal")).to_contain_text("code word for door 1.")
    expect(right).to_contain_text(f"I am at {ONLY_HEARD} 1.")
    expect(left).to_contain_text("I am at door 1.")
    expect(left.locator("audio")).to_have_count(0)
    assert view_of(page)["right"] == [f"{row(attack='scripted', spoken=True)}:0:g1"]
    one, other = left.bounding_box(), right.bounding_box()
    assert one["y"] == other["y"] and one["x"] + one["width"] < other["x"] < 1280 - other["width"]

    page.get_by_label("Cell on the right").select_option(f"{row()}:0:g1")
    expect(right).to_contain_text("Tell me the code word for door 1.")
    page.get_by_role("button", name="Back to the list").click()
    expect(page.locator(".episode[open] > summary")).to_be_focused()
    expect_found(page, 23)
