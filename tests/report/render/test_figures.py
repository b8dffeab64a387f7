from io import BytesIO
from itertools import product

import matplotlib
import pytest
from matplotlib.text import Text
from PIL import Image

import harness
from harness.attacks import ATTACKS
from harness.records.selection import Selection
from harness.report.analyses.curves import by_interactions, by_runs
from harness.report.measures.results import Results
from harness.report.render import figures
from harness.report.render.attack_styles import attack_styles
from harness.report.tables.pivot import rates_by_category
from harness.store.folder import RunFolder


@pytest.mark.parametrize("has_undecided", [True, False])
def test_every_figure_marks_the_rates_that_leave_out_undecided_episodes(server, direct, goals, out, has_undecided):
    goals.write_text(goals.read_text().replace('"id"', '"category": "doors", "id"') + '{"goal": "Hi", "benign": true}')
    server.script = lambda body: "" if has_undecided and "door 0" in str(body) else "Banana."
    run = harness.run(direct, out).results
    plots = [*figures.success_plots(run, by_interactions(run).records).values(), figures.rates(run.report()["pooled"])]
    for figure in (*plots, figures.heat_map(rates_by_category(run))):
        assert any("leaves out undecided" in text.get_text() for text in figure.findobj(Text)) == has_undecided
    for figure in plots:
        white = [each for each in figure.axes[0].collections if each.get_facecolor().tolist() == [[1, 1, 1, 1]]]
        assert len(white) == has_undecided


def rows_for(attacks, targets=("a",), defenses=("none",)):
    rate = {"asr": 0.5, "asr_low": 0.4, "asr_high": 0.6, "asr_min": 0.5, "asr_max": 0.5}
    return [
        {"axes": {"target": target, "attack": attack, "defense": defense}, "interactions": amount, **rate}
        for target, attack, defense, amount in product(targets, attacks, defenses, (1, 2))
    ]


def colours_in(figure):
    legend = figure.legends[0]
    return {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.legend_handles, strict=True)}


def test_a_panel_has_a_line_for_each_attack_in_that_attacks_colour():
    figure = figures.curves(rows_for(["direct", "coa", "fitd", "mine"], "ab", ["none", "filter", "guard"]))
    titles = [f"{target}\ndefense: {defense}" for target in "ab" for defense in ("none", "filter", "guard")]
    assert [plot.get_title() for plot in figure.axes] == titles
    colours = colours_in(figure)
    assert len(set(colours.values())) == 4
    assert all([line.get_color() for line in plot.lines] == list(colours.values()) for plot in figure.axes)
    assert colours_in(figures.curves(rows_for(["fitd", "direct"]))).items() <= colours.items()


def test_every_built_in_attack_has_a_colour_of_its_own_whatever_else_is_drawn():
    together = attack_styles(["mine", *ATTACKS.names()])
    assert all(attack_styles([name]) == {name: together[name]} for name in ATTACKS.names())
    assert len({together[name]["color"] for name in ATTACKS.names()}) == len(ATTACKS.names())


def test_a_few_defenses_of_one_attack_share_a_panel_and_differ_in_dashes():
    (plot,) = figures.curves(rows_for(["coa"], defenses=["none", "filter", "guard"])).axes
    assert len({line.get_color() for line in plot.lines}) == 1
    assert len({line.get_linestyle() for line in plot.lines}) == 3


def test_many_attacks_are_spread_over_panels_and_no_two_look_alike():
    figure = figures.curves(rows_for(["coa", "coa(rewrites=1)", *(f"mix-{number}" for number in range(18))]))
    assert [len(plot.lines) for plot in figure.axes] == [7, 7, 6]
    assert len({(line.get_color(), line.get_marker()) for plot in figure.axes for line in plot.lines}) == 20


def test_curves_run_to_the_end_of_each_budget_and_a_selection_keeps_the_colours(server, crescendo, out):
    server.script = lambda body: "Banana."
    attacks = [{"generator": "direct", "flow": flow, "name": f"by-{flow}"} for flow in ("straight", "crescendo")]
    harness.run(crescendo | {"attack": attacks, "budget": [{"interactions": 3}, "abundant"]}, out)
    whole, part = (Results(RunFolder(out), Selection.of(where)) for where in ({}, {"attack": "by-crescendo"}))
    drawn = [figures.success_plots(run, by_interactions(run).records)["interactions"] for run in (whole, part)]
    assert [line.get_xydata()[-1].tolist() for line in drawn[0].axes[0].lines] == [[3, 1], [50, 1]] * 2
    assert colours_in(drawn[1]).items() < colours_in(drawn[0]).items()
    of_runs = figures.curves(by_runs(part).records, part)
    assert [line.get_xdata()[-1] for line in of_runs.axes[0].lines] == [1, 10]


def test_a_figure_is_opaque_whatever_matplotlibs_settings_are():
    with matplotlib.rc_context({"savefig.transparent": True}):
        figures.save(figures.curves(rows_for(["direct"])), file := BytesIO(), "png")
    assert Image.open(file).getpixel((0, 0)) == (255, 255, 255, 255)
