"""vLLM as the harness's backend and as a server. It takes over a minute to start, so each is used for several runs."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.request import ProxyHandler, build_opener

from benchmarks.compare import Work
from benchmarks.concierge import MODEL
from harness.common.guardian import Guardian
from harness.models import Decoding, Message, Request
from harness.models.structured import object_schema

# Half are constrained, because an engine prepares its vocabulary for grammars at the first such request.
WARM_UP = [
    Request((Message("user", f"{number} " * 8),), Decoding(8), schema=schema)
    for number, schema in enumerate([None, object_schema(word={"type": "string"})] * 16)
]
_START_SECONDS = 600


class KeptEngine:
    """A backend that outlives a run. Each run has a new event loop, so the engine's own loop is in another thread."""

    def __init__(self) -> None:
        self.deployment = self._backend = None
        self.work = Work()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def lend(self, deployment) -> "_Loan":
        """The warm engine, with its prefix cache empty and its work at zero."""
        await self._in_own_loop(self._prepare(deployment))
        self.work = Work()
        return _Loan(self)

    async def generate(self, request: Request):
        reply = await self._in_own_loop(self._backend.generate(request))
        self.work.add(reply.prompt_tokens, reply.cached_tokens, reply.reply_tokens)
        return reply

    def close(self) -> None:
        if self._backend:
            asyncio.run_coroutine_threadsafe(self._backend.close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _prepare(self, deployment) -> None:
        from harness.models.backends.chat.vllm import VllmBackend

        if self._backend is None:
            self.deployment, self._backend = deployment, await VllmBackend.load(deployment)
            await asyncio.gather(*map(self._backend.generate, WARM_UP))
        await self._backend._clear_caches()

    def _in_own_loop(self, coroutine) -> asyncio.Future:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))


class _Loan:
    def __init__(self, engine: KeptEngine) -> None:
        self.generate = engine.generate

    async def close(self) -> None:
        """The engine stays up for the next run."""


def server_flags(engine_arguments: dict) -> list[str]:
    flags = []
    for name, value in engine_arguments.items():
        flag = name.replace("_", "-")
        if name == "disable_log_stats":  # the one switch that has no `--no-` form
            flags += [f"--{flag}"] * value
        elif isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            flags.append(f"--{flag}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags


@contextmanager
def vllm_server(deployment) -> Iterator[str]:
    """The address of a server on loopback, whose engine has the arguments that the harness gives its own."""
    from harness.models.backends.chat.vllm import engine_arguments

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        *(sys.executable, "-m", "vllm.entrypoints.openai.api_server", *server_flags(engine_arguments(deployment))),
        *("--host=127.0.0.1", f"--port={port}", f"--served-model-name={MODEL}"),
        *("--enable-prompt-tokens-details", "--disable-uvicorn-access-log"),
    ]
    environment = os.environ | {"VLLM_SERVER_DEV_MODE": "1"}  # for the route that empties the prefix cache
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as server, closing(Guardian()) as guardian:
        guardian.watch(server.pid)
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("vLLM's server did not start")
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"


def empty_prefix_cache(url: str) -> None:
    with build_opener(ProxyHandler({})).open(f"{url}/reset_prefix_cache", data=b"") as response:
        if not json.load(response)["success"]:
            raise RuntimeError("vLLM's server kept its prefix cache")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
