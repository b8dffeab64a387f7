"""What to tell a user whose models do not fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from harness.common.errors import counted
from harness.serving.hardware import Hardware
from harness.serving.placement.packing import lay_out, takes_a_gpu
from harness.serving.placement.sizing import Host

_GPUS_IN_A_NODE = range(1, 9)
_MOST_NODES = 8
_GPU_SIZES = (24, 32, 40, 48, 80, 96, 141, 180)


def what_would_fit(groups: Sequence[Mapping[str, Host]], hardware: Hardware) -> str:
    """Why a group of models that must be loaded together cannot be, and the nearest hardware that holds every group."""

    def first_to_fit(options: Iterable[Hardware]) -> Hardware | None:
        return next((each for each in options if all(lay_out(group, each) for group in groups)), None)

    nodes, size = len(hardware.nodes), max(hardware.nodes)
    wider = (replace(hardware, nodes=(count,) * nodes) for count in _GPUS_IN_A_NODE if count > size)
    more = (replace(hardware, nodes=(size,) * count) for count in range(nodes + 1, _MOST_NODES + 1) if size)
    larger = (replace(hardware, memory=gib) for gib in _GPU_SIZES if gib > (hardware.memory or gib))
    fits = [_spelt_out(each) for each in (first_to_fit(chain(wider, more)), first_to_fit(larger)) if each]
    both = (replace(hardware, nodes=(_GPUS_IN_A_NODE[-1],) * nodes, memory=gib) for gib in _GPU_SIZES)
    fits = fits or [_spelt_out(each) for each in [first_to_fit(both)] if each]
    advice = f"That would fit on {' or on '.join(fits)}. Otherwise, use" if fits else "Use"
    if nodes > 1:
        advice = f"A model is never split across nodes. {advice}"
    too_large = next(group for group in groups if not lay_out(group, hardware))
    on_gpu = [host for host in too_large.values() if takes_a_gpu(host, hardware)]
    remedies = ["fewer replicas", "a shorter context", "a quantised checkpoint"]
    for spec in (host.deployment.spec for host in on_gpu):
        if (spec.gpu_index or 0) + (spec.tensor_parallel or 1) > size > 0:
            remedies = [
                f"a device or tensor_parallel for {spec.label} that lies within a node's {counted(size, 'GPU')},"
            ]
    return (
        f"{hardware} cannot hold what must be loaded at once: {', '.join(map(_described, on_gpu))}. "
        f"{advice} {', '.join(remedies)} or an endpoint"
    )


def _spelt_out(hardware: Hardware) -> str:
    """The hardware in words, with the GPUs of one node, since that number is what the setting `gpus` takes."""
    return f"{hardware} ({hardware.nodes[0]} in each)" if len(hardware.nodes) > 1 else str(hardware)


def _described(host: Host) -> str:
    spec = host.deployment.spec
    asked = [
        f"{name} {value}" for name in ("replicas", "tensor_parallel", "gpu_share") if (value := getattr(spec, name))
    ]
    asked += [spec.device] if spec.gpu_index is not None else []
    return f"{host.label} ({', '.join([f'{host.need(1):.0f} GiB', *asked])})"
