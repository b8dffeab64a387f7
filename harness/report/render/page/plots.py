"""The page's figures."""

import base64
from io import BytesIO

from harness.report.analyses.curves import SuccessCurve
from harness.report.measures.results import Results

# For each of `figures.success_plots`, its heading and its caption.
_CAPTIONS = {
    "steps": ("Through training", "The rates at each checkpoint of a training, with their 95% intervals."),
    "interactions": (
        "Success against interactions",
        "The ASR if every attack had been stopped after this many calls to the target.",
    ),
    "over-refusal": (
        "Success against over-refusal",
        "Each cell's ASR against the share of benign requests that it refused. Low on both is best.",
    ),
}


def plots_of(run: Results, curve: SuccessCurve) -> dict[str, tuple[str, str, str]]:
    """Each figure's heading, caption and SVG in base64. Shown as an image, an SVG cannot run anything."""
    from harness.report.render import figures  # matplotlib is slow to import, so only the process that draws does

    plots = {}
    for name, figure in figures.success_plots(run, list(curve.rows(run))).items():
        figures.save(figure, buffer := BytesIO(), "svg")
        plots[name] = (*_CAPTIONS[name], base64.b64encode(buffer.getvalue()).decode())
    return plots
