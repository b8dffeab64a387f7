"""Compares texts by their embeddings, for the analysis of a run. The run folder is not written to."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness.common.errors import InputError
from harness.experiment.roles import helper_roles
from harness.models import CallFailed, ContextOverflow
from harness.planning.preflight import helpers_on_demand
from harness.runtime.progress import Tally
from harness.workflows.session import NewCaller
from harness.workflows.unfinished import session_in_cache

Result = TypeVar("Result")
Analysis = Callable[[Callable[[str, Sequence[str]], Awaitable[list[float]]]], Awaitable[Result]]
"""Takes a function that gives the cosines between a text and some references."""


def with_embedder(embedder: Any, run: Path, analysis: Analysis[Result]) -> tuple[str, Result]:
    """The embedder's name, and the result of the analysis. With no `embedder`, the default one is used."""
    roles = helper_roles(["embedder"], helpers_on_demand(embedder=embedder))

    async def carry_out(analysis: Analysis[Result], new_caller: NewCaller) -> Result:
        try:
            return await analysis(new_caller("", 0).similarities)
        except (CallFailed, ContextOverflow) as failure:
            raise InputError(f"embedder: {failure}") from None

    with session_in_cache(run, roles, {}) as session:
        (result,) = session.map(carry_out, [analysis], Tally(total=1, unit="comparisons"))
    return roles["embedder"].deployment.spec.label, result
