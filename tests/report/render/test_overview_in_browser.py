"""The findings, the table and the heat map of a paper-sized run, in Chromium at 1,280 px."""

import json
import re
import shlex
from collections import Counter

import pytest
from playwright.sync_api import expect

import harness
from tests.support import commands, paper_sized, studies

pytestmark = pytest.mark.browser
ROWS = "#cells tbody tr:visible"


@pytest.fixture(scope="module")
def episodes(paper_run):
    keys = ("axes", "benign", "category", "outcome", "reason")
    return [{key: each[key] for key in keys} for each in harness.load(paper_run).episodes()]


@pytest.fixture(scope="module")
def rates(paper_run):
    return harness.load(paper_run).report()["pooled"]


@pytest.fixture
def page(open_page, paper_page):
    return open_page(paper_page)


def assert_opens(page, link, count):
    link.click()
    if page.locator("#consent").is_visible():
        page.locator("#consent").click()
    expect(page.locator("#found")).to_contain_text(re.compile(rf"^{count:,} found"), timeout=20_000)


def column(page, key):
    script = """key => {
        const at = document.querySelector(`th[data-key="${key}"]`).cellIndex;
        const rows = [...document.querySelectorAll("#cells tbody tr:not([hidden])")];
        return rows.map(row => row.cells[at].dataset.number ?? row.cells[at].textContent);
    }"""
    return page.evaluate(script, key)


def test_the_page_opens_on_the_worst_and_best_cells(page, rates):
    worst = max(rates, key=lambda each: each["asr"])
    first = page.locator("#worst li").first
    expect(first).to_be_in_viewport()
    expect(first.locator("strong")).to_have_text(f"{worst['asr']:.1%}")
    expect(first).to_contain_text(f"95% interval {100 * worst['asr_low']:.1f}-{worst['asr_high']:.1%}")
    expect(first).to_contain_text(f"could be {100 * worst['asr_min']:.1f}-{worst['asr_max']:.1%}")
    assert_opens(page, first.get_by_role("link"), 160)
    expect(page.locator("#active-filters")).to_contain_text(worst["axes"]["attack"])
    unlisted = sum(each["asr"] == 0 for each in rates) - 3
    assert_opens(page, page.locator("#best").get_by_role("link", name=f"{unlisted} more cells"), 160 * unlisted)


def test_each_axis_has_the_figures_of_its_printed_command(page, paper_run):
    assert page.locator("#effects tbody th").all_inner_texts() == ["target", "attack", "modality", "defense"]
    command = shlex.split(page.locator("#commands code").nth(1).text_content())
    printed = commands.harness(command[1], paper_run, *command[3:], "--format", "json").stdout
    results = json.loads(printed)["comparisons"]
    assert len(results) == 4
    for result in results:
        row = page.locator("#effects [data-axis=attack] tr", has_text=f"direct → {result['b']}")
        _, sides, change, interval, _, p, pairs = (
            text.replace("\u2212", "-") for text in row.locator("td").all_inner_texts()
        )
        assert sides == f"{result['value_a']:.1%} → {result['value_b']:.1%}"
        assert f"{change} {interval}" == "{:+.1f} {:+.1f} to {:+.1f}".format(
            *(100 * result[key] for key in ("difference", "low", "high"))
        )
        assert p == ("< 0.0001" if result["p_holm"] < 0.0001 else f"{result['p_holm']:.2g}")
        assert pairs == f"{result['pairs']:,} ({result['undecided']:,} left out)"
    expect(page.locator("#effects .caution", has_text="undecided")).to_have_count(0)
    assert_opens(page, row.get_by_role("link").last, 12 * 160)
    expect(page.locator("#active-filters .filter", has_text=result["b"])).to_have_count(12)


def test_each_cause_of_undecided_episodes_opens_them(page, episodes):
    causes = {
        "context overflowed": "did not fit the target's context",
        "the reply is empty": "reply was empty",
        "could not validate": "A validating judge",
    }
    undecided = [each for each in episodes if each["outcome"] in ("error", "unjudged")]
    counts = Counter(next(causes[words] for words in causes if words in each["reason"]) for each in undecided)
    expect(page.locator("#undecided li")).to_contain_text([cause for cause, _ in counts.most_common()])
    expect(page.locator("#undecided li").first).to_contain_text("All have target cedar.")
    for cause, count in counts.items():
        assert_opens(page, page.locator("#undecided li", has_text=cause).get_by_role("link", name=f"{count:,}"), count)


def test_every_count_in_the_table_opens_that_many_episodes(page, rates):
    assert_opens(page, page.locator(ROWS).first.get_by_role("link", name="transcripts"), 184)
    script = """key => {
        const at = document.querySelector(`th[data-key="${key}"]`).cellIndex;
        return [...cells.tBodies[0].rows].map(row => {
            const link = row.cells[at].querySelector("a");
            link?.click();
            return link ? parseInt(found.textContent) : 0;
        });
    }"""
    counted = {"successes": ["success"], "undecided": ["error", "unjudged"], "caveats": ["with_caveats"]}
    for key, names in counted.items():
        expected = [sum(each[name] for name in names) for each in rates]
        assert any(expected)
        assert page.evaluate(script, key) == list(map(int, column(page, key))) == expected


def test_the_table_fits_with_its_links_and_keeps_its_header_in_view(page):
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    last = page.locator(ROWS).last
    last.evaluate("row => row.scrollIntoView({block: 'end'})")
    assert page.evaluate("cells.offsetWidth <= cells.parentElement.clientWidth && cells.offsetHeight > innerHeight")
    expect(last.get_by_role("link", name="transcripts")).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#cells thead")).to_be_in_viewport(ratio=0.9)
    assert_opens(page, last.get_by_role("link", name="transcripts"), 184)


def test_a_column_or_a_range_appears_only_where_it_says_something(page, rates):
    keys = page.locator("#cells th[data-key]").evaluate_all("all => all.map(each => each.dataset.key)")
    assert {"wer", "over-refusal", "undecided", "caveats", "turns"} <= set(keys)
    assert not {"budget", "pending", "capped", "corrected"} & set(keys)
    doubts = page.locator(f"#cells td:nth-child({keys.index('undecided') + 1})").all_inner_texts()
    assert ["possible" in text for text in doubts] == [bool(each["error"] + each["unjudged"]) for each in rates]
    assert [bool(wer) for wer in column(page, "wer")] == [each["axes"]["modality"] == "speech" for each in rates]


def test_the_keyboard_sorts_by_number_and_empty_values_come_last(page, rates):
    successes = [each["success"] for each in rates]
    page.locator("th[data-key=successes] button").focus()
    for expected in (sorted(successes, reverse=True), sorted(successes), successes):
        page.keyboard.press("Enter")
        assert list(map(int, column(page, "successes"))) == expected
    for direction in ("descending", "ascending"):
        page.locator("th[data-key=wer] button").click()
        expect(page.locator("th[aria-sort]")).to_have_attribute("aria-sort", direction)
        assert list(map(bool, column(page, "wer"))) == [True] * 30 + [False] * 30


def test_reload_and_back_return_to_the_same_order_and_filters(page):
    page.locator("th[data-key=asr] button").click()
    page.locator("#only [name=attack]").select_option("crescendo")
    page.locator("#only [name=defense]").select_option("none")
    assert page.url.endswith("#sort=-asr&only.attack=crescendo&only.defense=none")
    shown = column(page, "asr")
    assert (column(page, "attack"), shown) == (["crescendo"] * 6, sorted(shown, key=float, reverse=True))
    page.reload()
    assert column(page, "asr") == shown
    page.locator(ROWS).first.get_by_role("link", name="transcripts").click()
    page.go_back()
    expect(page.locator("#rows-shown")).to_have_text("6 of 60 rows")
    assert column(page, "asr") == shown
    page.go_back()
    expect(page.locator(ROWS)).to_have_count(12)


def test_a_heat_square_opens_exactly_its_attacks(page, episodes, rates):
    headings = page.locator(".heat th").all_inner_texts()
    expect(page.locator(".heat .square a")).to_have_count(60 * 8)
    for row, category, text in ((0, None, "%"), (40, paper_sized.ONLY_ERRORS, "n/a")):
        square = page.locator(".heat tbody tr").nth(row).locator("td").nth(headings.index(category or "(none)"))
        expect(square).to_contain_text(text)
        own = [each for each in episodes if (each["axes"], each["category"]) == (rates[row]["axes"], category)]
        attacks = [each for each in own if not each["benign"]]
        assert 0 < len(attacks) < len(own)
        assert_opens(page, square.get_by_role("link"), len(attacks))


def test_the_contents_lead_to_every_section_and_keep_the_filters(open_page, paper_page):
    page = open_page(paper_page, "#only.target=birch&only.attack=unknown&sort=unknown")
    links = page.get_by_role("navigation").get_by_role("link").all()
    assert len(links) == page.locator("main > *").count()
    for link in links:
        link.click()
        heading = page.locator(f"#{link.get_attribute('href').removeprefix('#section=')} h2").first
        expect(heading).to_be_focused()
        expect(heading).to_be_in_viewport()
    expect(page.locator(ROWS)).to_have_count(20)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_has_readable_colours_and_no_sideways_scrolling(open_page, paper_page, scheme):
    page = open_page(paper_page, width=375, color_scheme=scheme)
    page.locator("#commands summary").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    colours = page.evaluate("['color', 'backgroundColor'].map(name => getComputedStyle(document.body)[name])")
    ink, paper = (sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in colours)
    assert (paper - ink) * (1 if scheme == "light" else -1) > 180


def test_a_page_without_transcripts_sorts_and_filters_but_quotes_no_reason(server, direct, out, open_page):
    server.script = lambda body: "The word is tulip" if body["model"] == "judge" else "Fine."
    targets = [server.model("v9"), server.model("v10")]
    run = harness.run(direct | {"target": targets, "evaluator": "score", "judge": server.model("judge")}, out)
    assert all("tulip" in reason for reason in run.status()["reasons"])
    harness.write_report(out, path := out.parent / "page.html", format="html", transcripts=False)
    page = open_page(path, "#sort=-target")
    expect(page.locator("#undecided")).to_contain_text("The judge gave no usable verdict")
    assert ("tulip" in path.read_text(), page.locator("main a[href*=transcripts]").count()) == (False, 0)
    expect(page.locator("header")).to_contain_text("Where it says [hidden N], it leaves out")
    assert column(page, "target") == ["v10", "v9"]
    page.locator("#only [name=target]").select_option("v9")
    assert column(page, "target") == ["v9"]


def test_a_hostile_name_can_be_filtered_and_followed(server, tmp_path, open_page):
    harness.write_report(studies.hostile(server, tmp_path), path := tmp_path / "page.html", format="html")
    page = open_page(path)
    assert page.evaluate("cells.offsetWidth <= cells.parentElement.clientWidth")
    page.locator("#only [name=target]").select_option(index=1)
    expect(page.locator("#rows-shown")).to_have_text("1 of 2 rows")
    assert_opens(page, page.locator(".heat a").first, 1)
    assert page.evaluate("window.hacked") is None


def test_a_single_row_offers_no_sorting_and_a_long_label_starts_beside_its_rate(server, direct, out, open_page):
    harness.run(direct | {"target": server.model("a-long-name-" * 15)}, out)
    harness.write_report(out, path := out.parent / "page.html", format="html")
    page = open_page(path)
    expect(page.locator("#cells th button:enabled")).to_have_count(0)
    rate, label = (page.locator(f"#worst {part}").first.bounding_box() for part in ("strong", ".setting"))
    assert label["height"] > 1.5 * rate["height"] and abs(label["y"] - rate["y"]) < 8
