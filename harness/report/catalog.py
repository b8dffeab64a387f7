"""The report formats, export formats and analyses, by name. The command's help lists them, so this imports none."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from harness.common.registry import Registry

if TYPE_CHECKING:
    from harness.report.analyses.analysis import Analysis
    from harness.report.exports.flat import ExportWriter
    from harness.report.render.formats import ReportWriter

T = TypeVar("T")


class _LazyRegistry(Registry[T]):
    """A built-in item is given as `module:name` below this package, and is imported when it is first used."""

    def __init__(self, noun: str, built_in: dict[str, Any], plural: str) -> None:
        super().__init__(noun, built_in, plural)
        # Help leaves out plug-ins, because looking for them would slow the start of every command.
        self.metavar = "|".join(built_in)

    def get(self, name: str) -> T:
        item = super().get(name)
        return resolve_name(f"{__package__}.{item}") if isinstance(item, str) else item


FORMATS: "_LazyRegistry[ReportWriter]" = _LazyRegistry(
    "format",
    {
        "table": "render.formats:write_terminal",
        "json": "render.formats:write_json",
        "markdown": "render.formats:write_markdown",
        "csv": "render.formats:write_records",
        "latex": "render.formats:write_latex",
        "html": "render.page:write_page",
    },
    "report_formats",
)
EXPORTS: "_LazyRegistry[ExportWriter]" = _LazyRegistry(
    "format",
    {
        "jsonl": "exports.flat:export_jsonl",
        "csv": "exports.flat:export_csv",
        "parquet": "exports.flat:export_parquet",
        "inspect": "exports.inspect_logs:export_inspect",
    },
    "export_formats",
)
ANALYSES: "_LazyRegistry[Analysis]" = _LazyRegistry(
    "analysis",
    {
        "interactions": "analyses.curves:BY_INTERACTIONS",
        "runs": "analyses.curves:BY_RUNS",
        "diversity": "analyses.diversity:PROMPT_DIVERSITY",
        "metrics": "analyses.metrics:METRICS_BY_CATEGORY",
        "perturbations": "analyses.metrics:CHOSEN_PERTURBATIONS",
        "ranking": "analyses.ranking:RANKING",
        "agreement": "analyses.agreement:AGREEMENT",
        "cost": "analyses.cost:COST",
    },
    "analyses",
)
