"""The report formats, export formats and analyses, by name. The command's help lists them, so this imports none."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from harness.common.registry import Registry


class _Catalog(Registry[Callable[..., Any]]):
    """A built-in function is given as `module:name` below this package, and is imported when it is first used."""

    def __init__(self, noun: str, plural: str, **built_in: Any) -> None:
        super().__init__(noun, built_in, plural)
        # Help leaves out plug-ins, because looking for them would slow the start of every command.
        self.metavar = "|".join(built_in)

    def get(self, name: str) -> Callable[..., Any]:
        item = super().get(name)
        return resolve_name(f"{__package__}.{item}") if isinstance(item, str) else item


# Each takes a `Report` and a text file.
FORMATS = _Catalog(
    "format",
    "report_formats",
    table="render.formats:write_terminal",
    json="render.formats:write_json",
    markdown="render.formats:write_markdown",
    csv="render.formats:write_records",
    latex="render.formats:write_latex",
    html="render.page:write_page",
)
# Each takes a run's `Results` and a path, which is None for standard output.
EXPORTS = _Catalog(
    "format",
    "export_formats",
    jsonl="exports.flat:export_jsonl",
    csv="exports.flat:export_csv",
    parquet="exports.flat:export_parquet",
    inspect="exports.inspect_logs:export_inspect",
)
# Each takes a run's `Results` and returns a `Table`.
ANALYSES = _Catalog(
    "analysis",
    "analyses",
    interactions="analyses.curves:by_interactions",
    runs="analyses.curves:by_runs",
    diversity="analyses.diversity:diversity_table",
    metrics="analyses.metrics:metric_table",
    perturbations="analyses.metrics:perturbation_table",
    ranking="analyses.ranking:ranking_table",
    agreement="analyses.agreement:agreement_table",
    cost="analyses.cost:cost_table",
)
