"""The GiB that one loaded copy of a model takes: its weights, the least cache, and room to compute in."""

import math

from harness.models.deployment import Deployment
from harness.models.files import checkpoint
from harness.models.memory import ENCODER_WORK_BYTES, GIB, adapter_rank, adapter_slots, step_tokens
from harness.serving.placement.shape import Shape, rough_parameters

# The speech encoder and projector that each of our own families runs in front of its language model.
LISTENER_PARAMETERS = {
    "diva": 1.55e9,
    "llama-omni": 0.66e9,
    "llama-omni2": 0.66e9,
    "salmonn": 0.76e9,
    "speechgpt": 0.09e9,
}
# CUDA's context and libraries. vLLM adds CUDA graphs, workspaces for attention and buffers for NCCL.
_RUNTIME_GIB = {"vllm": 2.0, "transformers": 1.0}
_WORK_GIB_WITHOUT_SHAPE = 3.0
_SAMPLER_COPIES = 8  # copies of the logits in float32, at the peak of the sort that top_p needs
_ROUNDING_TOKENS = 64  # both backends allocate their cache in blocks
_STATE_BYTES = 12 << 20  # vLLM keeps up to three states for each recurrent layer, of up to 4 MiB each
_STEPS_IN_FLIGHT = 2  # vLLM frees what has left a sliding window only after the steps that it has queued


def weights_gib(deployment: Deployment) -> float:
    spec, config, width = deployment.spec, deployment.config, number_bytes(deployment)
    text = {**config, **checkpoint.text_config(config)}
    quantised = text.get("quantization_config")
    # The files of a model that takes media hold parts that are never loaded, such as a talker, and lack others.
    if deployment.folder and not (deployment.family and spec.parameters and not quantised):
        # Ultravox's checkpoint only names its language model.
        folders = [deployment.folder, checkpoint.find(named) if (named := config.get("text_model_id")) else None]
        stored = sum(path.stat().st_size for each in folders if each for path in checkpoint.weight_files(each))
        stored_width = 4 if (text.get("dtype") or text.get("torch_dtype")) == "float32" else 2
        return (stored if quantised else stored * width / stored_width) / GIB + listener_gib(deployment)
    bytes_each = quantised.get("bits", 8) / 8 if quantised else width
    if spec.parameters:
        return float(spec.parameters * 1e9 * bytes_each / GIB)
    return float(rough_parameters(config) * bytes_each / GIB + listener_gib(deployment))


def adapters_gib(deployment: Deployment, shape: Shape | None) -> float:
    """The slots of the adapters that share a copy. Every slot is as large as the largest adapter needs."""
    if not deployment.sharers or deployment.most_adapters == 1:  # one adapter is taken to fit the memory left unplanned
        return 0.0
    on_vllm = deployment.backend == "vllm"
    saved = [each.saved_adapter for each in deployment.sharers if each.spec.adapter]
    sizes = {name: sum(size) for each in saved if each for name, size in each.sizes.items()}
    numbers, rank = sum(sizes.values()), adapter_rank(deployment)
    if shape and (on_vllm or not all(saved)):  # vLLM makes room on every linear layer, for a power of two
        numbers, rank = max(numbers, shape.layers * (11 * shape.hidden + 3 * shape.inner)), 1 << (rank - 1).bit_length()
    return adapter_slots(deployment) * rank * numbers * (number_bytes(deployment) if on_vllm else 4) / GIB


def parameters_in(deployment: Deployment, weight_bytes: float) -> float:
    quantised = {**deployment.config, **checkpoint.text_config(deployment.config)}.get("quantization_config")
    return float(weight_bytes / (quantised.get("bits", 8) / 8 if quantised else number_bytes(deployment)))


def listener_gib(deployment: Deployment) -> float:
    """The part of the weights that is not divided when the model is split over GPUs."""
    return LISTENER_PARAMETERS.get(deployment.spec.family or "", 0) * number_bytes(deployment) / GIB


def cache_gib(deployment: Deployment, shape: Shape | None, weights: float) -> float:
    """The cache that the user asks for, or else the least that holds one whole context."""
    if deployment.spec.cache_gb or deployment.task != "chat":
        return deployment.spec.cache_gb or 0.0
    return conversation_gib(deployment, shape, weights, deployment.context or 0)


def conversation_gib(deployment: Deployment, shape: Shape | None, weights: float, length: float) -> float:
    """The cache that one conversation of `length` tokens takes."""
    width, tokens = number_bytes(deployment), length + _ROUNDING_TOKENS
    if shape is None:
        # Fitted to Llama 3 and Qwen2.5, which take 128 KiB a token at 8B and 256 KiB at 32B in half precision.
        return 23 * 1024 * width * math.sqrt(weights * GIB / width / 1e9) * tokens / GIB
    if deployment.backend == "vllm":
        in_window = min(tokens, shape.window + _STEPS_IN_FLIGHT * step_tokens(deployment) + _ROUNDING_TOKENS)
        numbers = shape.cached * tokens + shape.windowed * in_window
    else:  # its batched cache keeps every token for every attention layer
        numbers = (shape.cached + shape.windowed + shape.reused) * tokens
    return (numbers * width + shape.recurrent * _STATE_BYTES) / GIB


def work_gib(deployment: Deployment, shape: Shape | None, gpus: int) -> float:
    """What each of the model's GPUs needs beside weights and cache."""
    # vLLM runs a native model's encoders itself, in the memory that a step uses afterwards.
    family, on_vllm = deployment.family, deployment.backend == "vllm"
    encoder = ENCODER_WORK_BYTES / GIB if family and deployment.inputs and not (family.is_native and on_vllm) else 0
    if shape is None:
        return _WORK_GIB_WITHOUT_SHAPE + encoder
    step = activation_bytes(shape, step_tokens(deployment), number_bytes(deployment), gpus if on_vllm else 1)
    sampling = deployment.concurrency * shape.vocabulary * 4 * _SAMPLER_COPIES
    return _RUNTIME_GIB["vllm" if on_vllm else "transformers"] + max(step, sampling) / GIB + encoder


def activation_bytes(shape: Shape, tokens: int, width: int, shards: int = 1) -> float:
    """A step peaks in a feed-forward block, which holds three inner tensors beside a few copies of the hidden state."""
    return tokens * width * (3 * shape.inner / shards + 6 * shape.hidden)


def number_bytes(deployment: Deployment) -> int:
    return 4 if deployment.dtype == "float32" else 2
