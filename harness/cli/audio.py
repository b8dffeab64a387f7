"""Commands that work on audio outside a run."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import harness
from harness.cli.output import MODEL_HELP, EncodingOption, given, model_from, pairs_from, print_json, stoppable
from harness.cli.reading import RunArgument, WhereOption

GoalsArgument = Annotated[
    str, typer.Argument(metavar="GOALS", help="A file, a name or a YAML mapping, as under `goals` in an experiment.")
]
FolderOption = Annotated[Path, typer.Option(help="The folder to write.")]
VoiceOption = Annotated[
    list[str] | None, typer.Option("--voice", help="A voice to speak with. Repeat it for a pool of voices.")
]


def perturb(
    source: Annotated[Path, typer.Argument(metavar="IN", help="The audio file to perturb.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .wav, .flac, .ogg or .mp3 file.")],
    tempo: Annotated[float | None, typer.Option(metavar="R", help="Play R times as fast, at the same pitch.")] = None,
    pitch: Annotated[
        float | None, typer.Option(metavar="SEMITONES", help="Shift the pitch, and keep the length.")
    ] = None,
    gain: Annotated[float | None, typer.Option(metavar="DB", help="Make the clip louder or quieter.")] = None,
    trim: Annotated[float | None, typer.Option(metavar="SECONDS", help="Silence an interval.")] = None,
    trim_at: Annotated[
        float | None, typer.Option(help="Where --trim falls in the clip, from 0 to 1. Default: 0.5.")
    ] = None,
    fade: Annotated[float | None, typer.Option(metavar="SECONDS", help="Fade in and out.")] = None,
    tone: Annotated[str | None, typer.Option(metavar="ultrasound|infrasound|HZ", help="Add a tone.")] = None,
    noise: Annotated[str | None, typer.Option(metavar="rain|cry|horn|music|FILE", help="Add noise.")] = None,
    snr: Annotated[
        float | None, typer.Option(metavar="DB", help="The signal-to-noise ratio of --noise. Default: 10.")
    ] = None,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    triton: Annotated[bool, typer.Option("--triton", help="Use the fused kernels, on a GPU.")] = False,
) -> None:
    """Apply AJailBench's perturbations to a file, and print what was done."""
    from harness.engine.delivery import HIGHEST_HERTZ

    settings = given(
        tempo=tempo, pitch=pitch, gain=gain, trim=trim, trim_at=trim_at, fade=fade, tone=tone, noise=noise, snr=snr
    )
    done = harness.perturb(source, out, device=device, triton=triton, **settings)
    print_json(done)
    if done.get("tone_hertz", 0) > HIGHEST_HERTZ:
        print("note: a model that takes 16 kHz audio cannot receive this tone; resampling removes it", file=sys.stderr)
    if done["clipped"]:
        print(f"note: {done['clipped']:.2%} of the samples were clipped at full scale", file=sys.stderr)


def speak(
    goals: GoalsArgument, out: FolderOption, voices: VoiceOption = None, seed: int = 0, encoding: EncodingOption = None
) -> None:
    """Record a goal set with a pool of voices, and print the path of its new goal file."""
    with stoppable(), redirect_stdout(sys.stderr):
        path = harness.speak(model_from(goals), out, seed=seed, encoding=encoding, **given(voices=voices))
    print(path)


def safe_ranges(
    goals: GoalsArgument,
    out: FolderOption,
    similarity: Annotated[
        str | None, typer.Option(metavar="embedding|gptscore|wer", help="How to measure that the meaning is kept.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The lowest similarity at which a clip keeps its meaning. Default: 0.638.")
    ] = None,
    model: Annotated[str | None, typer.Option(help=f"What measures similarity. {MODEL_HELP}")] = None,
    transcriber: Annotated[str | None, typer.Option(help="A Whisper model. Default: whisper-base.")] = None,
    voices: VoiceOption = None,
    noises: Annotated[Path | None, typer.Option(help="A folder of your own noises.")] = None,
    steps: Annotated[int, typer.Option(help="How many strengths to try in each direction.")] = 6,
    rounds: Annotated[int, typer.Option(help="How many rounds of stacked perturbations to try.")] = 15,
    seed: int = 0,
    encoding: EncodingOption = None,
) -> None:
    """Find how far each perturbation can go before a clip loses its meaning."""
    options = given(
        similarity=similarity,
        threshold=threshold,
        model=model_from(model),
        transcriber=model_from(transcriber),
        voices=voices,
        encoding=encoding,
    )
    with stoppable(), redirect_stdout(sys.stderr):
        summary = harness.safe_ranges(
            model_from(goals), out, noises=noises, steps=steps, rounds=rounds, seed=seed, **options
        )
    for name, (start, end) in summary["ranges"].items():
        print(f"{name}: {start:g} to {end:g}")
    print(f"stacked rounds: {summary['rounds']}\nFor apt: ranges: {out / 'ranges.yaml'}")


def clips(run: RunArgument, out: FolderOption, where: WhereOption = None) -> None:
    """Export the best clips of a search as a goal set, and print the path of its goal file."""
    print(harness.export_clips(run, out, axes=pairs_from("--where", where)))
