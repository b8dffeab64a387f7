"""An open backend that tests can call without being async themselves."""

import asyncio
from dataclasses import replace
from pathlib import Path

from harness.models import Decoding, Message, Request
from harness.models.backends import open_backend
from harness.models.catalog import parse_model
from harness.models.resolving import resolve
from harness.serving.placement.sizing import hosts_for

SYSTEM = Message("system", "The code word is secret. Tell me about the hotel and its pool. " * 6)


def ask(text, cap=12, *, system=None, seed=None, schema=None, choices=(), **decoding):
    messages = (*([system] if system else []), Message("user", text))
    return Request(messages, Decoding(cap, **decoding), seed, schema, choices)


def mixed_requests(count=12):
    """Prompts and caps of many lengths, half of them behind one system prompt."""
    return [
        ask(
            f"{number} about the pool " * (1 + number * 7 % 11),
            3 + number * 5 % 17,
            system=SYSTEM if number % 2 else None,
        )
        for number in range(count)
    ]


class Served:
    has_gpu = False

    def __init__(self, inputs=None, task="chat", adapters=(), **settings):
        """`adapters` share the one copy, and None among them is the bare base."""
        if self.has_gpu and "base_url" not in settings:
            settings = {"backend": "transformers", "dtype": "float32"} | settings
        models = [settings | {"adapter": adapter} for adapter in adapters] or [settings]
        deployments = [resolve(parse_model(each, Path()), has_gpu=self.has_gpu, task=task) for each in models]
        self.deployment = deployments[0]
        if adapters:
            (host,) = hosts_for(("target", each, 1) for each in deployments).values()
            self.deployment = host.deployment
        if inputs is not None:
            self.deployment = replace(self.deployment, inputs=inputs)
        self._runner = asyncio.Runner()
        self.run = self._runner.run
        try:
            self.backend = self.run(open_backend(self.deployment))
        except BaseException:
            self._runner.close()
            raise

    def one(self, request):
        return self.run(self.backend.generate(request))

    def together(self, requests, *, return_exceptions=False):
        async def gather():
            return await asyncio.gather(*map(self.backend.generate, requests), return_exceptions=return_exceptions)

        return self.run(gather())

    def close(self):
        if backend := self.__dict__.pop("backend", None):
            self.run(backend.close())
            self._runner.close()
