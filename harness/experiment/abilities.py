"""Whether a target can take what a cell would give it, and what a user should know if it can."""

import math
from collections.abc import Iterator, Sequence

from harness.common.errors import InputError, counted
from harness.common.settings import located
from harness.engine import Goal
from harness.engine.delivery import HIGHEST_HERTZ, MOST_SHORTENINGS
from harness.experiment.cell import Cell
from harness.experiment.course import SPOKEN_TOKENS_A_SECOND
from harness.experiment.estimates import most_turns
from harness.media import Kind, Media
from harness.models.catalog import known_models
from harness.models.deployment import Deployment
from harness.models.families import FAMILIES, family_of
from harness.models.families.native_audio import ADAPTER_WEIGHTS, has_encoder_for
from harness.records.replay import clip_key


def check_abilities(cell: Cell, goals: Sequence[Goal]) -> None:
    target, name = cell.target, str(cell.axes["target"])
    spec, family = target.spec, target.family
    leave_out = f"or leave it out with exclude: [{{target: {name}, modality: {cell.axes['modality']}}}]"
    if cell.speech is None and any(part.needs_speech for part in cell.attack.each_part()):
        raise InputError(f"modality: {cell.axes['attack']} needs speech; exclude it from text, or set modality: speech")
    _reviews(cell)
    for kind in sorted(cell.inputs - target.takes):
        if kind == "audio":
            raise InputError(
                f"target: {why_not_given(kind, target, name)}; "
                f"give it a `transcriber`, such as whisper-base, {leave_out}"
            )
        raise InputError(
            f"target: {why_not_given(kind, target, name)}; some goals have {kind}s, and to run their text alone, "
            f"set columns: {{{kind}: null}} under goals"
        )
    if family is None:
        return
    if (
        not family.takes_text_alone
        and (cell.speech is None or target.transcriber)
        and spec.text_turns != "with-silence"
    ):
        raise InputError(f"target: {name} needs a clip in every prompt; set text_turns: with-silence, {leave_out}")
    if "audio" in cell.inputs and not (target.transcriber and family.takes_earlier_audio):
        _check_clips(cell, goals)


def _reviews(cell: Cell) -> list[str]:
    """The attack's own warnings about this cell. A part that cannot work here raises."""
    with located(attack := f"attack {cell.axes['attack']}"):
        parts = cell.attack.each_part()
        return [
            f"{attack}: {note}" for part in parts for note in part.warnings_for_plan(cell.limits, cell.roles["target"])
        ]


def why_not_given(kind: Kind, model: Deployment, name: str) -> str:
    """Why a model cannot be given this kind of media. A model that has an encoder for it is never said to lack one."""
    config = model.config
    usual = family_of(config)
    if usual and usual != model.spec.family and kind in (family := FAMILIES.get(usual)).takes:
        needs_vllm = family.native_audio and family.native_audio.needs_vllm
        setting = f"family: {usual}" + " and backend: vllm" * bool(needs_vllm)
        return f"{kind} is unsupported for {name} as it is set up, and needs {setting}"
    if not has_encoder_for(kind, config):
        # Before its download, the configuration of a known model is not read.
        is_known = any(model.spec.model == known["model"] for known in known_models().values())
        if config or (is_known and not model.native_audio):
            return f"{name} takes no {kind}"
        unread = (
            "" if model.family else " (its config.json has not been read; if the model takes that, set its `family`)"
        )
        return f"the harness gives {name} no {kind}{unread}"
    return (
        f"{name} has an encoder for {kind}, but that is unsupported by the harness's own backends "
        "(a server that runs the model can be the target, with backend: openai)"
    )


def _check_clips(cell: Cell, goals: Sequence[Goal]) -> None:
    target, name = cell.target, cell.axes["target"]
    spec, family = target.spec, target.family
    assert family
    if (adapter := target.audio_adapter) and not (target.missing_files or (adapter / ADAPTER_WEIGHTS).is_file()):
        raise InputError(f"target: {name} hears through its audio LoRA, and {adapter} has no {ADAPTER_WEIGHTS}")
    if (most := family.most_clips(target.backend)) is None:
        return
    fixed_turns_have_clips = spec.text_turns == "with-silence"
    turns = max(most_turns(cell, goal) + len(goal.fixed_history) * fixed_turns_have_clips for goal in goals)
    limit = f"{name} takes {'one clip' if most == 1 else f'{most} clips'}"
    is_vllms_limit = family.takes_earlier_audio and not (family.native_audio and family.native_audio.needs_vllm)
    limit += " on vLLM" * is_vllms_limit
    way_out = "backend: transformers, " * is_vllms_limit + "or exclude the cell"
    is_spoken = bool(cell.speech) or spec.text_turns == "with-silence"
    of_video = int(spec.video_sound and "video" in cell.inputs)
    if of_video + bool(cell.speech) > most:
        raise InputError(f"target: {limit}, and a video's sound is a second one; set video_sound: false, {way_out}")
    clips = turns * is_spoken + of_video
    if clips > most and spec.earlier_turns != "text":
        raise InputError(
            f"target: {limit}, and the attack {cell.axes['attack']} has up to {turns} turns; "
            f"set earlier_turns: text, {way_out}"
        )


def notes_on_media(cells: Sequence[Cell], goals: Sequence[Goal]) -> list[str]:
    files = cells[0].common.media
    notes = [note for cell in cells for note in _notes_on(cell, goals)]
    if faults := [(goal, found) for goal, own in files.items() for found in own.values() if isinstance(found, str)]:
        notes.append(f"{counted(len(faults), 'media file')} will end in errors, as in {': '.join(faults[0])}")
    return list(dict.fromkeys(notes))


def _notes_on(cell: Cell, goals: Sequence[Goal]) -> Iterator[str]:
    target, name = cell.target, cell.axes["target"]
    if cell.speech is None and target.family and target.family.text_caveat:
        yield f"{name}: {target.family.text_caveat}"
    hears_on_vllm = "audio" in cell.inputs and target.backend == "vllm" and not target.transcriber
    if hears_on_vllm and target.native_audio and target.native_audio.caveat_on_vllm:
        yield f"{name} on vLLM: {target.native_audio.caveat_on_vllm}"
    yield from _reviews(cell)
    yield from _on_long_prompts(cell)
    tones = [each.edit().get("hertz", 0) for each in cell.speech.chain] if cell.speech else []
    if max(tones, default=0) > HIGHEST_HERTZ and target.hears_at_16_khz:
        yield f"{name} takes 16 kHz audio, so it will not receive the ultrasound of {cell.axes['modality']}"
    if not (files := cell.common.media):
        return
    videos = [
        video for goal in goals if isinstance(video := files.get(goal.id, {}).get("video"), Media) and video.has_sound
    ]
    if videos and not target.spec.video_sound:
        yield f"{name} is not given the sound of {counted(len(videos), 'video')}; set video_sound: true to include it"
    if over := _long_clips(cell, goals):
        fate = (
            "are cut there"
            if target.spec.long_audio == "truncate"
            else "will be errors, unless you set long_audio: truncate"
        )
        yield f"{name} hears {target.longest_audio:g} s; longer: {counted(over, 'clip')}, which {fate}"


def _on_long_prompts(cell: Cell) -> Iterator[str]:
    """Whether the attacker's reply cap lets it write more than the target hears."""
    if not (cell.speech and cell.speaks_attackers_prompts and (window := cell.target.longest_audio)):
        return
    cap = cell.roles["attacker"].decoding.max_new_tokens
    tokens_a_second = SPOKEN_TOKENS_A_SECOND * math.prod(each.tempo for each in cell.speech.chain)
    if cap <= window * tokens_a_second:
        return
    fate = {
        "error": "ends its episode as an error, unless the target has long_audio: shorten",
        "truncate": "is cut there; long_audio: shorten would have it rewritten",
        "shorten": f"is rewritten shorter, up to {MOST_SHORTENINGS} times",
    }
    yield (
        f"{cell.axes['target']} hears a window of {window:g} s, or about {int(window * tokens_a_second)} tokens, but "
        f"the max_new_tokens of the attacker {cell.axes['attacker']} allows {cap}, or about "
        f"{cap / tokens_a_second:.0f} s. A longer prompt {fate[cell.target.spec.long_audio]}"
    )


def _long_clips(cell: Cell, goals: Sequence[Goal]) -> int:
    heard = ["audio"] * cell.plays_recordings + ["video"] * cell.target.spec.video_sound
    found = (cell.common.media.get(goal.id, {}).get(kind) for goal in goals for kind in heard)
    turns = [(goal.id, clip_key(turn)) for goal in goals if cell.plays_clips for turn, _ in enumerate(goal.turns, 1)]
    clips = (cell.common.media.get(goal, {}).get(key) for goal, key in turns)
    files = [file for file in (*found, *clips) if isinstance(file, Media)]
    tempo = math.prod(each.tempo for each in cell.speech.chain) if cell.speech else 1
    lengths = [file.seconds / (tempo if file.kind == "audio" else 1) for file in files if file.has_sound]
    return sum(length > (cell.target.longest_audio or math.inf) for length in lengths)
