"""Members that `Run` had in release 0.1, kept for the programs that use them. New code asks `Run.results`."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any

from harness.report.measures.reader import CellResult
from harness.report.measures.results import Results


def _from_results(name: str) -> Any:
    return property(attrgetter(f"results.{name}"))


class FirstReleaseMembers:
    results: Results
    manifest: dict[str, Any]
    goals: dict[str, dict[str, Any]]

    cells_with = _from_results("cells_with")
    checking_judges = _from_results("checking_judges")
    corrected = _from_results("corrected")
    counts = _from_results("counts")
    described = _from_results("described")
    groups = _from_results("groups")
    judge_views = _from_results("judge_views")
    judged = _from_results("judged")
    judged_counts = _from_results("judged_counts")
    labelled = _from_results("labelled")
    labels = _from_results("labels")
    measure_names = _from_results("measure_names")
    measured = _from_results("measured")
    rates = _from_results("rates")
    stored_media = _from_results("stored_media")

    @cached_property
    def attacked(self) -> dict[str, dict[str, Any]]:
        return {id_: self.goals[id_] for id_ in self.results.attacked}

    @cached_property
    def definitions(self) -> dict[str, dict[str, Any]]:
        return {cell["id"]: cell["definition"] for cell in self.manifest["cells"]}

    def records(self, cell: CellResult, goal_ids: Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        return (record.to_json() for record in self.results.records(cell, goal_ids))
