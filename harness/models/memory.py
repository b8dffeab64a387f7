"""How the backends use a device's memory. `plan` budgets with the same figures, so this file imports no torch."""

from harness.models.deployment import Deployment

GIB = 1 << 30
ENCODER_WORK_BYTES = 2 * GIB
"""What a media encoder that we run ourselves needs beyond its weights, for one batch of clips."""
TRANSFORMERS_CACHE_SHARE = 0.8
"""The part of the memory left by the weights that the transformers backend takes for its cache."""

_LEAST_CPU_CACHE_GIB = 1.25
_TRANSFORMERS_STEP_TOKENS = 4096
_VLLM_STEP_TOKENS = 8192
_RANKS_IN_SLOTS = 384  # about 6 GiB on vLLM for a 32B model
_USUAL_RANK = 16


def cpu_cache_gib(weights_gib: float) -> float:
    """The transformers backend's cache on a CPU that has memory to spare."""
    return max(_LEAST_CPU_CACHE_GIB, weights_gib)


def step_tokens(deployment: Deployment) -> int:
    """The most tokens in one forward pass on a GPU."""
    if deployment.backend != "vllm":
        return _TRANSFORMERS_STEP_TOKENS
    if isinstance(asked := deployment.spec.engine_args.get("max_num_batched_tokens"), int):
        return asked
    # vLLM rejects a clip or picture of more tokens than one step takes.
    encodes_media = deployment.family and deployment.family.is_native and deployment.inputs
    return max(_VLLM_STEP_TOKENS, (deployment.context or 0) if encodes_media else 0)


def adapter_rank(deployment: Deployment) -> int:
    """The highest rank among the adapters that share a copy. Those that are not downloaded are given a usual one."""
    saved = [each.saved_adapter for each in deployment.sharers if each.spec.adapter]
    return max(max(each.ranks.values(), default=_USUAL_RANK) if each else _USUAL_RANK for each in saved)


def adapter_slots(deployment: Deployment) -> int:
    """How many adapters a shared copy holds on its devices, and so in one batch. The others wait in main memory."""
    if isinstance(asked := deployment.spec.engine_args.get("max_loras"), int):
        return asked
    adapters = sum(bool(each.spec.adapter) for each in deployment.sharers)
    return min(adapters, deployment.most_adapters or max(2, _RANKS_IN_SLOTS // adapter_rank(deployment)))
