"""A few models in this process, for work that is not a run: judging or analysing one."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from harness.common.errors import InputError
from harness.common.settings import located
from harness.models import CallFailed, ContextOverflow, Decoding, Message, Request, backends
from harness.models.deployment import Deployment
from harness.planning.preflight import ready_model
from harness.serving.hardware import Hardware
from harness.serving.placement.packing import lay_out, what_would_fit
from harness.serving.placement.phases import Phase
from harness.serving.placement.sizing import hosts_for
from harness.serving.pool import ModelPool


def phase_for(models: Sequence[tuple[str, Deployment]], hardware: Hardware) -> Phase:
    """The placement of models that are loaded together. Each comes with its role."""
    hosts = hosts_for((role, deployment, 1) for role, deployment in models)
    replicas = lay_out(hosts, hardware)
    if replicas is None:
        raise InputError(what_would_fit(hosts, hardware))
    return Phase(hosts, replicas, [])


@asynccontextmanager
async def serving(models: Sequence[tuple[str, Deployment]], hardware: Hardware) -> AsyncIterator[ModelPool]:
    phase = phase_for([(role, replace(deployment, inputs=frozenset())) for role, deployment in models], hardware)
    pool = ModelPool(lambda deployment, node: backends.open_backend(deployment))
    try:
        await pool.enter(phase)
        yield pool
    finally:
        await pool.close()


@asynccontextmanager
async def comparing(embedder: Any) -> AsyncIterator[tuple[str, Callable[[str, Sequence[str]], Awaitable[list[float]]]]]:
    """Gives the embedder's name, and a function for the cosines between a text and some references."""
    hardware = Hardware.present()
    with located("embedder"):
        deployment = ready_model(embedder, has_gpu=hardware.real, task="embed")
    async with serving([("embedder", deployment)], hardware) as pool:

        async def similarities(text: str, references: Sequence[str]) -> list[float]:
            request = Request(tuple(Message("user", each) for each in (*references, text)), Decoding(1))
            try:
                return list(json.loads((await pool.generate(deployment.host, request, 0)).text))
            except (CallFailed, ContextOverflow) as failure:
                raise InputError(f"embedder: {failure}") from None

        yield deployment.spec.label, similarities
