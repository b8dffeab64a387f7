"""The figures of a paper-sized run, as a browser shows them."""

import pytest

from harness.report.render.attack_styles import attack_styles
from tests.support.paper_sized import STUDY

pytestmark = pytest.mark.browser

# An image's own elements are out of reach, so its SVG is laid out again in the page.
_MEASURE = """image => {
  const holder = document.body.appendChild(document.createElement("div"));
  holder.innerHTML = atob(image.src.split(",")[1]);
  const all = (parent, selector) => [...parent.querySelectorAll(selector)];
  const panels = all(holder, "g[id^=axes_]").map(panel => {
    const frame = panel.querySelector("path").getBBox();
    return all(panel, ":scope > g[id^=line2d_] > path").map(line => ({
      colour: line.getAttribute("style").match(/stroke: (#\\w+)/)[1],
      end: (line.getBBox().x + line.getBBox().width - frame.x) / frame.width,
    }));
  });
  const colours = [...new Set(holder.innerHTML.match(/#[0-9a-f]{6}\\b/g))];
  holder.remove();
  const {right, width} = image.getBoundingClientRect();
  return {panels, colours, right, scale: width / image.naturalWidth};
}"""


def test_the_figures_are_small_multiples_that_fit_the_page_with_one_colour_for_an_attack(paper_page, open_page):
    page = open_page(paper_page)
    curves, trade_off = (page.locator(f"#{name} img").evaluate(_MEASURE) for name in ("interactions", "over-refusal"))
    colours = [style["color"] for style in attack_styles(STUDY["attack"]).values()]
    assert [[line["colour"] for line in panel] for panel in curves["panels"]] == [colours] * 12
    assert all(line["end"] > 0.95 for panel in curves["panels"] for line in panel)
    assert len(trade_off["panels"]) == 6
    assert set(colours) <= set(trade_off["colours"])
    for figure in (curves, trade_off):
        assert figure["right"] <= 1280
        assert figure["scale"] > 0.95  # so its text is 11 px or more
