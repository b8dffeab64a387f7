"""The hours and the disk that a run is expected to take, with their ranges and assumptions."""

from collections.abc import Sequence
from typing import TypedDict

from harness.common.errors import counted
from harness.engine.roles import kind_of
from harness.experiment import course
from harness.experiment.traffic import Stream, labels_of, streams_of
from harness.media import Media
from harness.planning.measured import Remainder
from harness.serving.devices import gpu_named
from harness.serving.hardware import Hardware
from harness.serving.placement.phases import Phase, seconds_of
from harness.serving.placement.workload import distinct

# Each range is the estimate divided and multiplied by these.
_SPREAD_MEASURED, _SPREAD_ASSUMED = 1.5, 2.0
_SPREAD_OF_UNKNOWN_SPEED = 1.5  # in addition, for CPUs and endpoints
_REAL_GPUS_SLOWER = 1.3  # published runs of vLLM take about this many times as long as a roofline model says

_JOURNAL_BYTES_A_CALL = 850
_RECORD_BYTES_A_CALL = 40
_RECORD_BYTES_AN_ATTEMPT = 700
_SPOKEN_BYTES_A_SECOND = 28e3
_PERTURBED_BYTES_A_SECOND = 45e3


class Estimate(TypedDict):
    hours: float
    disk_gb: float
    hours_range: list[float]
    disk_gb_range: list[float]
    assumptions: list[str]


def estimate_of(phases: Sequence[Phase], remainder: Remainder, hardware: Hardware) -> Estimate:
    cells, measurements = remainder.cells, remainder.measurements
    measured = [measurements[key] for cell in cells if (key := labels_of(cell.axes)) in measurements]
    spread = _SPREAD_MEASURED if cells and len(measured) == len(cells) else _SPREAD_ASSUMED
    specs = [host.deployment.spec for phase in phases for host in phase.hosts.values()]
    has_endpoint = not all(spec.is_local for spec in specs)
    hours_spread = spread * (_SPREAD_OF_UNKNOWN_SPEED if has_endpoint or not hardware.gpus else 1)
    hours, disk = seconds_of(phases) / 3600, disk_gb(remainder)

    assumptions = [_on_hardware(hardware)] * any(spec.is_local for spec in specs)
    assumptions += ["the GPUs' memory sets no limit, since it is not known"] * bool(
        hardware.gpus and not hardware.memory
    )
    assumptions += ["an endpoint writes 50 tokens a second for each call"] * has_endpoint
    if measured:
        episodes = counted(sum(each.episodes for each in measured), "finished episode")
        assumptions.append(f"calls and tokens are like those of the {episodes}")
    if len(measured) < len(cells):
        assumptions.append(
            f"{'in cells with no finished episode, ' * bool(measured)}a target's reply has about "
            f"{course.TARGET_REPLY_TOKENS} tokens and an attacker's {course.ATTACKER_REPLY_TOKENS}, within their "
            f"caps, and an attempt succeeds {course.SUCCESS_CHANCE:.0%} of the time"
        )
    return Estimate(
        hours=_rounded(hours),
        disk_gb=_rounded(disk),
        hours_range=[
            _rounded(hours / hours_spread),
            _rounded(hours * hours_spread * (_REAL_GPUS_SLOWER if hardware.gpus else 1)),
        ],
        disk_gb_range=[_rounded(disk / spread), _rounded(disk * spread)],
        assumptions=assumptions,
    )


def _on_hardware(hardware: Hardware) -> str:
    cores = counted(hardware.node_cores, "core")
    if not hardware.gpus:
        return f"the models run on {cores}"
    gpu = hardware.gpu
    link = (" with NVLink" if gpu.has_nvlink else " without NVLink") * (max(hardware.nodes) > 1)
    guessed = "" if gpu_named(hardware.gpu_type) else " (guessed from their memory; gpu_type can name it)"
    return f"the GPUs are as fast as the type {gpu.name}{link}{guessed}, and a node has {cores}"


def disk_gb(remainder: Remainder) -> float:
    """What the run folder will grow by."""
    cells, goals, left = remainder.cells, remainder.goals, remainder.left
    if not cells:
        return 0.0
    streams = streams_of(cells, goals, remainder.measurements, left)
    searching = {stream.key for cell, own in zip(cells, streams, strict=True) if cell.flow.picks_best for stream in own}
    total = 0.0
    for stream in distinct(stream for own in streams for stream in own):
        traffic = stream.traffic
        total += _JOURNAL_BYTES_A_CALL * traffic.calls + course.CHARACTERS_IN_A_TOKEN * (
            traffic.fresh + traffic.written
        )
        if kind_of(stream.role) == "voice":
            total += traffic.audio * _SPOKEN_BYTES_A_SECOND
        elif stream.role == "perturber" and stream.key not in searching:
            total += traffic.audio * _PERTURBED_BYTES_A_SECOND
    for cell, own, share in zip(cells, streams, left, strict=True):
        total += sum(map(_record_bytes, own))
        if cell.flow.picks_best:  # a search keeps only its best clip
            clips = [stream.traffic for stream in own if stream.role == "perturber"]
            seconds = sum(each.audio for each in clips) / (sum(each.calls for each in clips) or 1)
            total += share * len(goals) * seconds * _PERTURBED_BYTES_A_SECOND
    files = (file for goal in goals for file in cells[0].common.media.get(goal.id, {}).values())
    return (total + max(left) * sum(file.size for file in files if isinstance(file, Media))) / 1e9


def _record_bytes(stream: Stream) -> float:
    """An episode's record cites each call, and repeats the prompts and the replies of its target."""
    traffic = stream.traffic
    attempts = _RECORD_BYTES_AN_ATTEMPT * traffic.calls + course.CHARACTERS_IN_A_TOKEN * traffic.written
    return _RECORD_BYTES_A_CALL * traffic.calls + attempts * (stream.role == "target")


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
