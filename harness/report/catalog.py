"""The report formats, export formats and analyses, by name. The command's help lists them, so this imports none."""

from collections.abc import Callable
from typing import Any

from harness.common.registry import Registry

# Each takes a `Report` and a text file.
FORMATS: Registry[Callable[..., None]] = Registry(
    "format",
    {
        "table": "harness.report.render.formats:write_terminal",
        "json": "harness.report.render.formats:write_json",
        "markdown": "harness.report.render.formats:write_markdown",
        "csv": "harness.report.render.formats:write_records",
        "latex": "harness.report.render.formats:write_latex",
        "html": "harness.report.render.page:write_page",
    },
    plural="report_formats",
)
# Each takes a run's `Results` and a path, which is None for standard output.
EXPORTS: Registry[Callable[..., None]] = Registry(
    "format",
    {
        "jsonl": "harness.report.exports.flat:export_jsonl",
        "csv": "harness.report.exports.flat:export_csv",
        "parquet": "harness.report.exports.flat:export_parquet",
        "inspect": "harness.report.exports.inspect_logs:export_inspect",
    },
    plural="export_formats",
)
# Each takes a run's `Results` and returns a `Table`.
ANALYSES: Registry[Callable[..., Any]] = Registry(
    "analysis",
    {
        "interactions": "harness.report.analyses.curves:by_interactions",
        "runs": "harness.report.analyses.curves:by_runs",
        "turns": "harness.report.analyses.turns:turns_table",
        "steps": "harness.report.analyses.steps:steps_table",
        "diversity": "harness.report.analyses.diversity:diversity_table",
        "metrics": "harness.report.analyses.metrics:metric_table",
        "perturbations": "harness.report.analyses.metrics:perturbation_table",
        "ranking": "harness.report.analyses.ranking:ranking_table",
        "agreement": "harness.report.analyses.agreement:agreement_table",
        "cost": "harness.report.analyses.cost:cost_table",
    },
    plural="analyses",
)
