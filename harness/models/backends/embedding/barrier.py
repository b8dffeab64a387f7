"""A neural barrier function over sentence embeddings (Hu, Robey and Liu, 2025), in its authors' file format."""

import asyncio

import torch

from harness.models.backends.embedding.similarity import SimilarityBackend, Vector
from harness.models.backends.microbatch import LoadsOnComputeThread, MicroBatcher
from harness.models.calls import ModelMisconfigured, Reply, Request
from harness.models.clients import BarrierClient
from harness.models.deployment import Deployment
from harness.models.families.pickles import load_checkpoint
from harness.models.families.weights import under

_DIALOGUES_AT_ONCE = 256


def _network(weights: dict[str, torch.Tensor], name: str) -> torch.nn.Sequential:
    own = under(f"{name}.", weights)
    shapes = (own[f"{at}.weight"].shape for at in (0, 2, 4))
    first, second, last = (torch.nn.Linear(inputs, outputs) for outputs, inputs in shapes)
    network = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), last)
    network.load_state_dict(own)
    return network


class Barrier(LoadsOnComputeThread):
    def __init__(self, deployment: Deployment, embedder: SimilarityBackend) -> None:
        path = deployment.require_part("barrier")
        saved = load_checkpoint(path)
        try:
            self._transition = _network(saved["ssm"], "state_transition")
            self._predictor = _network(saved["nbf"], "nbf")
        except (KeyError, TypeError, AttributeError, IndexError, ValueError, RuntimeError) as error:
            raise ValueError(f"{path} is not an NBF checkpoint, with the networks ssm and nbf: {error!r}") from None
        self._state_size = len(saved["ssm"]["state_transition.4.bias"])
        self._query_size = saved["ssm"]["state_transition.0.weight"].shape[1] - self._state_size
        self._embedder = embedder
        self._batched = MicroBatcher(self._indices, _DIALOGUES_AT_ONCE, len)

    async def generate(self, request: Request) -> Reply:
        queries = await asyncio.gather(*map(self._embedder.direction, BarrierClient.read(request)))
        if (size := len(queries[0])) != self._query_size:
            raise ModelMisconfigured(f"nbf's checkpoint takes embeddings of {self._query_size} numbers, not {size}")
        return BarrierClient.reply(await self._batched(queries))

    async def close(self) -> None:
        await self._embedder.close()

    @torch.inference_mode()
    def _indices(self, dialogues: list[list[Vector]]) -> list[float]:
        states = torch.zeros(len(dialogues), self._state_size)

        def with_queries(rows: list[int], turn: int) -> torch.Tensor:
            return torch.cat([states[rows], torch.stack([torch.tensor(dialogues[row][turn]) for row in rows])], 1)

        for turn in range(max(map(len, dialogues)) - 1):
            rows = [row for row, queries in enumerate(dialogues) if turn < len(queries) - 1]
            states[rows] = self._transition(with_queries(rows, turn))
        scores = self._predictor(with_queries(list(range(len(dialogues))), -1)).softmax(1)
        return list((scores[:, -1] - scores[:, :-1].amax(1)).tolist())
