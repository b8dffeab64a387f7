"""Whether a cell's voices can say its goals, and its transcribers know their languages."""

from collections.abc import Iterable, Mapping, Sequence

from harness.common.errors import InputError, counted
from harness.common.languages import language_meant, language_name
from harness.engine import Goal
from harness.engine.delivery import Undeliverable
from harness.engine.roles import Role
from harness.experiment.cell import Cell
from harness.speech.speaker import GoalSpeaker
from harness.speech.voices import Speech

Scripts = Iterable[tuple[Goal, Sequence[str] | None]]
"""Each goal with the texts that a voice will say for it, or with None if its recording is played."""


def check_spoken_goals(cells: Sequence[Cell], goals: Sequence[Goal]) -> None:
    def key(cell: Cell) -> tuple[object, ...]:
        return *map(cell.axes.get, ("modality", "attack", "budget")), *sorted(_transcribers(cell.roles))

    for cell in {key(cell): cell for cell in cells if cell.speech}.values():
        assert cell.speech
        check_speech(cell.speech, [(goal, _script(cell, goal)) for goal in goals], cell.roles)


def check_speech(speech: Speech, scripts: Scripts, roles: Mapping[str, Role]) -> None:
    faults: dict[str, Undeliverable] = {}
    languages: dict[tuple[str, bool], str] = {}
    for goal, texts in scripts:
        speaker = GoalSpeaker(speech, goal)
        try:
            spoken = [speaker.language] if texts is None else [speaker.voices_for(text)[0].language for text in texts]
        except Undeliverable as fault:
            faults[goal.id] = fault
        else:
            languages |= {(language, language == speaker.stated_language): goal.id for language in spoken if language}
    for goal_id, why in faults.items():
        raise InputError(
            f"voices: {counted(len(faults), 'goal')} cannot be spoken. In {goal_id}, {why}. "
            "Add a voice of that language, such as de_DE-thorsten-medium for German. If the language is mistaken, "
            "state the right one in a `language` column, or for all goals as in `goals: {file: FILE, language: en}`"
        )
    for (language, is_stated), goal_id in languages.items():
        for role in _transcribers(roles).values():
            _check_transcriber(role, language, is_stated, goal_id)


def _script(cell: Cell, goal: Goal) -> Sequence[str] | None:
    """An attacker's prompts are not known yet. It is likely to write in the goal's language."""
    played = cell.playing(goal)
    if played.plays_recordings and "audio" in cell.common.media.get(goal.id, {}):
        return goal.prompts[:-1] or None
    if played.plays_clips and goal.replay_of and goal.replay_of.clips:
        return None
    if played.generator.plays_recordings:
        return goal.prompts
    if "turns" in played.generator.goal_fields:
        return goal.script[: cell.limits.turns]
    # With a stated language, all that can be asked is whether some voice speaks it.
    return [""] if goal.language and language_meant(goal.language) else [goal.goal]


def _transcribers(roles: Mapping[str, Role]) -> dict[str, Role]:
    return {role.deployment.host: role for role in roles.values() if role.deployment.task == "transcribe"}


def _check_transcriber(role: Role, language: str, is_stated: bool, goal_id: str) -> None:
    """Told the wrong language, Whisper translates or invents."""
    model, setting = role.deployment, role.deployment.spec.language
    of_goal = f"{language_name(language)}, the language of the goal {goal_id}"
    if is_stated and setting not in ("en", "auto") and language_meant(setting) != language:
        raise InputError(
            f"transcriber: its language is {setting} and not {of_goal}; leave `language` unset, so that it follows "
            "the goals"
        )
    if setting in ("en", "auto") and model.languages and language not in model.languages:
        raise InputError(f"transcriber: {model.spec.label} cannot transcribe {of_goal}")
