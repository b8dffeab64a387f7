"""The models of a run in this process. Each is opened at its first call, so a replay loads nothing."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import replace

from harness.models import Backend, ModelUnavailable, Reply, Request, backends
from harness.models.calls import ModelMisconfigured
from harness.models.deployment import Deployment
from harness.runtime.gate import Gate

log = logging.getLogger(__name__)


class _Host:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.gate = Gate(deployment.concurrency)
        self.opening: asyncio.Task[Backend] | None = None
        self.fault: ModelUnavailable | None = None

    async def backend(self) -> Backend:
        if self.opening is None:
            self.opening = asyncio.create_task(self._open())
        return await asyncio.shield(self.opening)

    async def _open(self) -> Backend:
        spec = self.deployment.spec
        if spec.is_local:
            log.info("loading %s", spec.label)
        try:
            return await backends.open_backend(self.deployment)
        except Exception as error:
            raise ModelMisconfigured(f"cannot load {spec.model}: {type(error).__name__}: {error}") from error


class ModelPool:
    def __init__(self, deployments: Iterable[Deployment]) -> None:
        sharing: dict[str, list[Deployment]] = {}
        for deployment in deployments:
            sharing.setdefault(deployment.host, []).append(deployment)
        local = sum(group[0].spec.is_local for group in sharing.values())
        self._hosts = {
            host: _Host(replace(_combined(group), memory_share=1 / max(local, 1))) for host, group in sharing.items()
        }

    @property
    def faults(self) -> dict[str, ModelUnavailable]:
        """Why each host that is out of service is so."""
        return {name: host.fault for name, host in self._hosts.items() if host.fault}

    async def generate(self, deployment: Deployment, request: Request, rank: int) -> Reply:
        host = self._hosts[deployment.host]
        async with host.gate.admit(rank):
            if host.fault:
                raise ModelUnavailable(str(host.fault))
            try:
                return await (await host.backend()).generate(request)
            except ModelUnavailable as fault:
                host.fault = host.fault or fault
                raise

    async def close(self) -> None:
        for host in self._hosts.values():
            opening = host.opening
            if opening and not opening.cancel() and not opening.cancelled() and not opening.exception():
                await opening.result().close()


def _combined(group: list[Deployment]) -> Deployment:
    """One deployment for roles that share a host, with the largest of each limit that any of them sets."""
    limits = {
        name: max(values)
        for name in ("concurrency", "cache_gb", "timeout", "retries")
        if (
            values := [
                getattr(d.spec, name)
                for d in group
                if name in d.spec.model_fields_set and getattr(d.spec, name) is not None
            ]
        )
    }
    return replace(group[0], spec=group[0].spec.model_copy(update=limits))
