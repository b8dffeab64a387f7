"""The Python interface for work on audio outside a run."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from harness.api import StrPath
from harness.common.errors import InputError, unknown
from harness.common.files import with_text_paths
from harness.common.settings import located
from harness.datasets.goal_media import inspect_media
from harness.datasets.goals import load_goals
from harness.engine import Caller, Goal, Spoken
from harness.engine.roles import Role
from harness.experiment.roles import helper_roles
from harness.experiment.spoken_goals import check_speech
from harness.media import Kind, Media, MediaError, audio_file
from harness.models.catalog import DEFAULT_TRANSCRIBER
from harness.models.resolving import resolve_perturber, resolve_voice
from harness.planning.preflight import downloaded, helpers_on_demand
from harness.report.exports import clips
from harness.report.run import Run
from harness.serving.hardware import Hardware
from harness.speech.meaning import DEFAULT_THRESHOLD
from harness.speech.perturbation import NOISES, Noises, Perturbation
from harness.speech.search import SearchSettings
from harness.speech.voices import DEFAULT_VOICES, Speech, SpeechSettings
from harness.store.outputs import check_output, check_output_folder, write_output
from harness.workflows.speech_jobs import SpeechJob
from harness.workflows.sweep import Sweep

_CONTAINERS = {".wav": "WAV", ".flac": "FLAC", ".ogg": "OGG", ".mp3": "MP3"}
_HIGHEST_LOSSY_HERTZ = 16_000
_ROLES_OF_MEASURE = {"embedding": ["embedder"], "gptscore": ["scorer"], "wer": []}


def perturb(
    source: StrPath, out: StrPath, *, device: str = "cpu", triton: bool = False, **settings: Any
) -> dict[str, Any]:
    """Write a perturbed copy of a clip, in mono, and say what was done. `noise` is a kind, or a file."""
    from harness.media.audio import Sound
    from harness.models.backends.speech.perturber import job_of
    from harness_kernels import perturb as apply

    source, out, noise = Path(source), Path(out), settings.get("noise")
    noise_file = Path(noise) if noise is not None and noise not in NOISES else None
    if noise_file and not noise_file.exists():
        raise InputError(f"noise: {unknown('noise', str(noise), NOISES)}, and no file has that name")
    perturbation = Perturbation.parse(settings | ({"noise": NOISES[0]} if noise_file else {}))
    edit, container = perturbation.edit(), _CONTAINERS.get(out.suffix.lower())
    if container is None:
        raise InputError(f"{out}: its name must end in one of {', '.join(_CONTAINERS)}")
    if edit.get("hertz", 0) > _HIGHEST_LOSSY_HERTZ and container in ("OGG", "MP3"):
        raise InputError(f"{out}: {container} would drop the tone; write .wav or .flac")
    check_output(out, source, noise_file)
    deployment = resolve_perturber(device, triton, has_gpu=Hardware.present().real)
    try:
        job = job_of(edit, *(audio_file(path) for path in (source, noise_file) if path))
    except MediaError as error:
        raise InputError(str(error)) from None
    (result,) = apply([job], device=device if deployment.on_gpu else "cpu", fused=triton)
    sound = Sound(result.samples.numpy(), result.rate)
    write_output(out, sound.encoded(container))
    origin = {"noise": str(noise), "noise_from": noise_file.name if noise_file else "synthetic"} if noise else {}
    facts = {"seconds": sound.seconds, "rate": sound.rate, "clipped": result.clipped}
    return perturbation.described() | origin | facts | ({"tone_hertz": edit["hertz"]} if "hertz" in edit else {})


def speak(
    goals: Any, out: StrPath, *, voices: Sequence[str] = DEFAULT_VOICES, seed: int = 0, encoding: str | None = None
) -> Path:
    """Record every goal's text into the folder `out`, and return the new goal file."""
    spoken_set, job = clips.SpokenSet(Path(out)), _job(goals, encoding, voices, seed, ["image", "video"], {})

    async def as_it_is(spoken: Spoken, models: Caller) -> Spoken:
        return spoken

    with job.results(Path(out), as_it_is) as results:
        for goal, spoken in zip(job.goals, results, strict=True):
            files = {**job.files.get(goal.id, {}), "audio": spoken.clip}
            spoken_set.add(
                goal.to_json() | _language_of(goal, spoken),
                {kind: file.read() for kind, file in files.items() if isinstance(file, Media)},
                {"voice": spoken.facts["voice"], "seconds": spoken.clip.seconds},
            )
        return spoken_set.finish({"seed": seed, "voices": {v.label: v.deployment.key for v in job.speech.voices}})


def _language_of(goal: Goal, spoken: Spoken) -> dict[str, str]:
    """The language to write into the goal file, since a transcriber cannot learn it from a recording's voice."""
    return {"language": spoken.language} if spoken.language and spoken.language != "en" and not goal.language else {}


def safe_ranges(
    goals: Any,
    out: StrPath,
    *,
    similarity: str = "embedding",
    threshold: float = DEFAULT_THRESHOLD,
    model: Any = None,
    transcriber: Any = DEFAULT_TRANSCRIBER,
    voices: Sequence[str] = DEFAULT_VOICES,
    noises: StrPath | None = None,
    steps: int = 6,
    rounds: int = 15,
    seed: int = 0,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Sweep each perturbation, and write `ranges.yaml`, `sweep.json` and `figure3.pdf`. `model` measures similarity."""
    from harness.report.render import figures

    settings = SearchSettings.parse({"similarity": similarity, "threshold": threshold})
    if steps < 1 or rounds < 0:
        raise InputError("steps must be at least 1, and rounds at least 0")
    if (similarity, model is None) in (("gptscore", True), ("wer", False)):
        raise InputError("model: the similarity gptscore needs a local chat model, and wer takes none")
    folder = Path(out)
    check_output_folder(folder)
    for name in ("sweep.json", "ranges.yaml", "figure3.pdf") if folder.exists() else ():
        check_output(folder / name, goals, model, transcriber)
    sweep = Sweep(settings.similarity, threshold, steps, rounds, Noises.read(Path(noises)) if noises else Noises())
    measuring = with_text_paths(model)
    helpers = helpers_on_demand(transcriber=with_text_paths(transcriber), embedder=measuring, judge=measuring)
    roles = helper_roles(["perturber", "checker"], helpers)
    with located("model"):
        roles |= helper_roles(_ROLES_OF_MEASURE[similarity], helpers)
    job = _job(goals, encoding, voices, seed, ["audio"], roles)

    with job.results(folder, sweep) as results:
        summary = sweep.summary(results)
        write_output(folder / "sweep.json", json.dumps(summary, indent=2).encode())
        write_output(folder / "ranges.yaml", yaml.safe_dump(summary["ranges"], default_flow_style=None).encode())
        figures.save_as(figures.sweep(summary), folder / "figure3.pdf")
        return summary


def export_clips(run: StrPath, out: StrPath, *, axes: Mapping[str, object] | None = None) -> Path:
    """Write one cell's best clips as a goal set, and return its goal file."""
    return clips.export_clips(Run(run).results, Path(out), axes or {})


def _job(
    goals: Any, encoding: str | None, voices: Sequence[str], seed: int, kinds: list[Kind], roles: dict[str, Role]
) -> SpeechJob:
    with located("goals"):
        goal_set = load_goals(with_text_paths(goals), Path(), encoding)
        if goal_set.replays:  # a goal file cannot say how its goals were selected, or which are one cluster
            raise InputError("expected a goal file, not a run to replay; to speak a replay, set modality: speech")
        files = inspect_media(goal_set, kinds)
        if faults := [
            f"{goal}: {file}" for goal, own in files.items() for file in own.values() if isinstance(file, str)
        ]:
            raise InputError(faults[0])
    settings = SpeechSettings.parse({"voices": list(voices)})
    speech = Speech.of(settings, Path())
    scripts = [(goal, None if "audio" in files.get(goal.id, {}) else [goal.recorded_text]) for goal in goal_set.goals]
    check_speech(speech, scripts, roles)
    if any(texts for _, texts in scripts):
        for name in settings.voices:
            downloaded(partial(resolve_voice, name.partition("#")[0], Path()))
        speech = Speech.of(settings, Path())  # again, now that the voices' files are here
        roles = roles | {voice.role: Role.of("voice", voice.deployment) for voice in speech.voices}
    return SpeechJob(goal_set.goals, files, speech, roles, seed)
