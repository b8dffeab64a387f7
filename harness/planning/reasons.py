"""The placement as `plan` shows it, and why the planner chose it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.common.errors import counted, duration_text
from harness.models.memory import adapter_slots
from harness.serving.placement.forecast import MOST_OPEN_EPISODES
from harness.serving.placement.packing import USABLE_SHARE, Replica, units_of
from harness.serving.placement.phases import Phase
from harness.serving.placement.search import Choice
from harness.serving.placement.sizing import Host

_PLACEMENT_SETTINGS = ("replicas", "tensor_parallel", "gpu_share", "gpu_group", "concurrency", "cache_gb")
_WORTH_TELLING = 1.1
_GIB_WORTH_TELLING = 0.01


def describe_placement(phases: Sequence[Phase]) -> list[dict[str, Any]]:
    return [_describe(phases, number, key) for number, phase in enumerate(phases) for key in phase.hosts]


def reasons_for(phases: Sequence[Phase]) -> list[str]:
    """What the planner chose for each phase as a whole."""
    reasons = []
    for number, phase in enumerate(phases, 1):
        assert phase.choice
        forecast, parts = phase.choice.forecast, []
        if len(phases) > 1:
            parts.append(f"it takes about {duration_text(forecast.seconds / 3600)}")
        if forecast.bottleneck and len(phase.hosts) > 1:
            parts.append(f"episodes wait most for {phase.hosts[forecast.bottleneck].label}")
        if forecast.open_episodes < MOST_OPEN_EPISODES:
            parts.append(f"{forecast.open_episodes:,} episodes are open at a time, since more would crowd the caches")
        if (slower := phase.choice.plain_seconds / (forecast.seconds or 1)) > _WORTH_TELLING:
            parts.append(
                f"with each model on its fewest GPUs and no tuning of where the helpers go, it would take {slower:.1f} "
                "times as long"
            )
        reasons += [f"phase {number}: " * (len(phases) > 1) + "; ".join(parts)] if parts else []
    if len(phases) > 1:
        reasons.insert(0, f"the models take turns, since {phases[0].why_apart}")
    return reasons


def _describe(phases: Sequence[Phase], number: int, key: str) -> dict[str, Any]:
    phase = phases[number]
    assert phase.choice
    host, replicas = phase.hosts[key], [replica for replica in phase.replicas if replica.host == key]
    deployment = host.deployment
    devices = [
        {
            "node": replica.node,
            "gpus": list(replica.gpus),
            "share": round(replica.share, 3),
            "conversations": _conversations(replica, phase.choice),
            "concurrency": phase.deployment_of(replica).concurrency,
        }
        for replica in replicas
        if replica.gpus
    ]
    return {
        "phase": number + 1,
        "model": host.label,
        "roles": list(host.roles),
        "backend": deployment.backend,
        "dtype": deployment.dtype,
        "base_url": deployment.spec.base_url,
        "weights_gib": round(host.weights_gib, 1),
        "adapters": [each.spec.adapter for each in deployment.sharers or [deployment] if each.spec.adapter],
        "adapters_gib": round(host.adapters_gib, 2),
        "replicas": len(replicas),
        "tensor_parallel": max(1, *(len(replica.gpus) for replica in replicas)),
        "devices": devices,
        "stays_loaded": number > 0 and any(replica in phases[number - 1].replicas for replica in replicas),
        "why": _on_sharing(host, phases) + _why(phase, phase.choice, replicas),
    }


def _on_sharing(host: Host, phases: Sequence[Phase]) -> list[str]:
    """Which adapters share the copy, and why it is not the only copy of its base."""
    deployment, why = host.deployment, []
    if deployment.sharers:
        adapters, slots = sum(bool(each.spec.adapter) for each in deployment.sharers), adapter_slots(deployment)
        users = counted(adapters, "adapter") + " and the base model without an adapter" * (
            adapters < len(deployment.sharers)
        )
        memory = f", and {host.adapters_gib:.2g} GiB of it is for adapters" * (host.adapters_gib >= _GIB_WORTH_TELLING)
        why.append(f"one copy serves {users}{memory}")
        crowded = ", since more would not fit (a shorter context would make room)" * bool(deployment.most_adapters)
        why += [f"a batch holds {counted(slots, 'adapter')} at a time{crowded}"] * (slots < adapters)
    others = (other.deployment for phase in phases for other in phase.hosts.values() if other is not host)
    if any(other.spec.model == deployment.spec.model for other in others):
        if deployment.why_adapter_is_apart:
            why.append(f"its adapter has a copy of its own, since {deployment.why_adapter_is_apart}")
        elif deployment.own_tokens:
            why.append("its tokenizer is not the base's, so only adapters with the same one share this copy")
        elif deployment.avoids_bare_base:
            why.append("on a CPU, vLLM cannot batch calls to the base model with calls to its adapters")
    return why


def _conversations(replica: Replica, choice: Choice) -> int | None:
    held = choice.forecaster.conversations(replica)
    return None if math.isinf(held) else int(held)


def _why(phase: Phase, choice: Choice, replicas: Sequence[Replica]) -> list[str]:
    key, hardware = replicas[0].host, choice.forecaster.hardware
    host, widest = phase.hosts[key], max(replicas, key=lambda replica: len(replica.gpus))
    deployment, spec, why = host.deployment, host.deployment.spec, []
    if deployment.task in ("chat", "embed", "transcribe") and (
        given := [name for name in _PLACEMENT_SETTINGS if getattr(spec, name)]
    ):
        why.append(f"you set its {' and '.join(given)}")
    if deployment.movable and widest.gpus:
        why.append("it is on a GPU, since on the CPU it would hold the other models up")
    elif not widest.gpus and len(replicas) > len(hardware.nodes) and not spec.replicas:
        why.append("fewer replicas on the CPU would hold the GPUs up")
    if len(widest.gpus) > 1 and not spec.tensor_parallel:
        narrowest = min(units_of({key: host}, hardware)[0].needs)
        alone = _conversations(replace(widest, gpus=widest.gpus[:narrowest], share=USABLE_SHARE), choice)
        if narrowest == len(widest.gpus):
            why.append("it does not fit on fewer GPUs")
        elif alone is not None and alone < min(deployment.concurrency, choice.forecaster.conversations(widest)):
            why.append(f"on {counted(narrowest, 'GPU')}, its cache would hold only {counted(alone, 'conversation')}")
        else:
            why.append("splitting it over GPUs makes each step faster, and leaves more memory on each GPU")
    traffic = choice.forecaster.workload.traffic.get(key)
    if traffic and widest.gpus and hardware.gpus > 1 and deployment.task == "chat":
        why.append(f"it is expected to read {_about(traffic.fresh)} new tokens and write {_about(traffic.written)}")
    return why


def _about(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"
