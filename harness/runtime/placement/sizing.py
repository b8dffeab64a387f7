"""What one loaded copy of a model needs, and how much of the run's work it has."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.common.errors import InputError
from harness.engine import Goal
from harness.experiment.cell import Cell
from harness.media import Kind
from harness.models import checkpoint
from harness.models.deployment import Deployment

_GIB = 1 << 30
_OVERHEAD_GIB = 3.0  # on each GPU: CUDA's context, graphs and activations
_ENCODER_BYTES = 2 * _GIB
_LARGEST_WINS = ("concurrency", "cache_gb", "timeout", "retries", "startup_timeout")
_MUST_AGREE = ("replicas", "tensor_parallel", "gpu_group", "gpu_share", "engine_args")


@dataclass(frozen=True)
class Host:
    """A model with all the roles that share it. `work` is its most calls times its size."""

    deployment: Deployment
    roles: tuple[str, ...]
    weights_gib: float
    cache_gib: float
    work: float

    @property
    def label(self) -> str:
        return self.deployment.spec.label

    def need(self, gpus: int) -> float:
        """GiB on each of its GPUs."""
        return (self.weights_gib + self.cache_gib) / gpus + _OVERHEAD_GIB

    def can_split(self, gpus: int) -> bool:
        """vLLM divides attention heads among GPUs. transformers divides layers."""
        config = checkpoint.text_config(self.deployment.config)
        heads = config.get("num_attention_heads")
        if self.deployment.backend != "vllm" or not heads:
            return True
        key_heads = config.get("num_key_value_heads") or heads
        return bool(heads % gpus == 0 and (key_heads % gpus == 0 or gpus % key_heads == 0))


def most_calls(cells: Sequence[Cell], goals: Sequence[Goal]) -> list[Counter[str]]:
    """For each cell, the most calls per role."""
    known: dict[object, Counter[str]] = {}
    for cell in cells:
        if (key := cell.shape) not in known:
            known[key] = Counter()
            for goal in goals:
                known[key].update(cell.most_calls(goal))
    return [known[cell.shape] for cell in cells]


def hosts_of(cells: Sequence[Cell], goals: Sequence[Goal]) -> dict[str, Host]:
    hosts = hosts_for(
        (name.partition(":")[0], role.deployment, most[name])
        for cell, most in zip(cells, most_calls(cells, goals), strict=True)
        for name, role in cell.roles.items()
    )
    inputs: dict[str, frozenset[Kind]] = dict.fromkeys(hosts, frozenset())
    for cell in cells:
        inputs[cell.target.host] |= cell.inputs - ({"audio"} if cell.target.transcriber else set())
    return {key: replace(host, deployment=replace(host.deployment, inputs=inputs[key])) for key, host in hosts.items()}


def hosts_for(uses: Iterable[tuple[str, Deployment, int]]) -> dict[str, Host]:
    """Each use is a role, its model and its most calls."""
    users: dict[str, dict[tuple[str, int], Deployment]] = {}
    calls: Counter[str] = Counter()
    for name, deployment, most in uses:
        users.setdefault(deployment.host, {})[name, id(deployment)] = deployment
        calls[deployment.host] += most
    hosts = {}
    for key, named in users.items():
        deployment = _combined(list(named.values()))
        weights, cache = _sizes(deployment) if deployment.has_checkpoint else (0.0, 0.0)
        hosts[key] = Host(
            deployment, tuple(dict.fromkeys(role for role, _ in named)), weights, cache, calls[key] * weights
        )
    return hosts


def _combined(group: list[Deployment]) -> Deployment:
    settings: dict[str, Any] = {}
    for name in (*_LARGEST_WINS, *_MUST_AGREE):
        given = [getattr(d.spec, name) for d in group if name in d.spec.model_fields_set]
        if values := [value for value in given if value not in (None, {})]:
            if name in _MUST_AGREE and any(value != values[0] for value in values):
                raise InputError(f"{name}: the roles that share {group[0].spec.label} give different values")
            settings[name] = values[0] if name in _MUST_AGREE else max(values)
    context = max(deployment.context or 0 for deployment in group) or None
    return replace(group[0], spec=group[0].spec.model_copy(update=settings), context=context)


def _sizes(deployment: Deployment) -> tuple[float, float]:
    """GiB for the weights, and for the least cache that holds one whole context."""
    spec, config = deployment.spec, deployment.config
    text = {**config, **checkpoint.text_config(config)}
    width = 4 if deployment.dtype == "float32" else 2
    quantised = text.get("quantization_config")
    # The files of a model that takes media hold parts that are never loaded, such as a talker, and lack others.
    if deployment.folder and not (deployment.family and spec.parameters and not quantised):
        stored = sum(path.stat().st_size for path in checkpoint.weight_files(deployment.folder))
        stored += _ENCODER_BYTES * bool(deployment.parts)
        stored_width = 4 if (text.get("dtype") or text.get("torch_dtype")) == "float32" else 2
        weights = stored if quantised else stored * width / stored_width
    else:
        bits = quantised.get("bits", 8) if quantised else 8 * width
        weights = (spec.parameters * 1e9 if spec.parameters else _parameters_of(text)) * bits / 8
    try:
        heads = text["num_attention_heads"]
        head_size = text.get("head_dim") or text["hidden_size"] // heads
        per_token = 2 * text["num_hidden_layers"] * (text.get("num_key_value_heads") or heads) * head_size * width
    except (KeyError, TypeError):
        # Fitted to Llama 3 and Qwen2.5, which take 128 KiB a token at 8B and 256 KiB at 32B in half precision.
        per_token = 23 * 1024 * width * math.sqrt(weights / width / 1e9)
    return weights / _GIB, spec.cache_gb or per_token * (deployment.context or 0) / _GIB


def _parameters_of(text: dict[str, Any]) -> float:
    """A rough count for a decoder whose weights are not here."""
    hidden, experts = text.get("hidden_size") or 0, text.get("num_experts") or text.get("num_local_experts") or 1
    inner = text.get("moe_intermediate_size") or text.get("intermediate_size") or 4 * hidden
    layer = 2.5 * hidden**2 + 3 * hidden * inner * experts
    return float(layer * (text.get("num_hidden_layers") or 0) + 2 * hidden * (text.get("vocab_size") or 0))
