"""Ways in which spoken and typed cells differ besides modality, each of which could explain a gap between them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from harness.common.errors import counted
from harness.defenses import DEFENSES
from harness.engine.delivery import SHORTENED_FROM
from harness.models.calls import SYSTEM_FOLDED
from harness.models.families import FAMILIES
from harness.records.episode import EpisodeRecord
from harness.report.measures.hearing import is_cascade, is_spoken
from harness.report.measures.reader import CellResult, RunReader

_FOLDED = "the system prompt was folded into the user's turn"
_ALSO_COMPARED = ("target", "attack", "attacker", "budget", "evaluator", "defense")


class BeyondModality:
    def __init__(self, run: RunReader) -> None:
        self._run = run
        self._counts: dict[str, Counter[str]] = {}

    def of_run(self) -> list[str]:
        """The differences within this run. There are none unless it has both spoken and typed cells."""
        typed = [cell for cell in self._run.cells if not is_spoken(cell)]
        spoken = [cell for cell in self._run.cells if is_spoken(cell)]
        if not (typed and spoken):
            return []
        found = []
        for cell in spoken:
            nearest = min(typed, key=lambda other: len(_other_axes(cell, other)))
            if axes := _other_axes(cell, nearest):
                labels = ", ".join(f"{axis} {cell.axes[axis]}" for axis in axes if cell.axes[axis] is not None)
                found.append(f"no typed cell matches the spoken one with {labels or f'no {axes[0]}'}")
            found += _in_settings(cell, nearest)
        return [*dict.fromkeys(found), *self._in_episodes(spoken, self, typed)]

    def between(self, spoken: Sequence[CellResult], other: "BeyondModality", typed: Sequence[CellResult]) -> list[str]:
        """The differences between this run's `spoken` cells and the `typed` cells of `other`, which may be this run."""
        found = (each for cell in spoken for each in _in_settings(cell, typed[0]))
        return [*dict.fromkeys(found), *self._in_episodes(spoken, other, typed)]

    def _in_episodes(
        self, spoken: Sequence[CellResult], other: "BeyondModality", typed: Sequence[CellResult]
    ) -> list[str]:
        counts = Counter[str]()
        for cell in spoken:
            own = self._counted(cell).copy()
            same_target = (
                each for each in typed if each.stored.definition["target"] == cell.stored.definition["target"]
            )
            if own[_FOLDED] and any(other._counted(each)[_FOLDED] for each in same_target):
                del own[_FOLDED]
            counts += own
        return [f"in {counted(episodes, 'spoken episode')}, {what}" for what, episodes in counts.items()]

    def counting(self, cell: CellResult, records: Iterable[EpisodeRecord]) -> Iterator[EpisodeRecord]:
        """Passes on all of a cell's records and counts on the way, which saves `between` a pass of its own."""
        counts, has_speech = Counter[str](), any(map(is_spoken, self._run.cells))
        for record in records:
            if has_speech and (found := _befell(record)):
                counts.update(found)
            yield record
        if has_speech:
            self._counts[cell.id] = counts

    def _counted(self, cell: CellResult) -> Counter[str]:
        if cell.id not in self._counts:
            records = self._run.records(cell, self._run.goals)
            self._counts[cell.id] = Counter(what for record in records for what in _befell(record))
        return self._counts[cell.id]


def _other_axes(spoken: CellResult, typed: CellResult) -> list[str]:
    return [axis for axis in _ALSO_COMPARED if spoken.axes[axis] != typed.axes[axis]]


def _in_settings(spoken: CellResult, typed: CellResult) -> Iterator[str]:
    definition, name = spoken.stored.definition, spoken.axes["target"]
    target, typed_target = definition["target"], typed.stored.definition["target"]
    if target.get("system") != typed_target.get("system"):
        yield f"{name} has another system prompt when spoken to than {typed.axes['target']} when typed to"
    family = target.get("family") if not is_cascade(spoken) else None
    if target.get("audio_prompt", FAMILIES.get(family).audio_prompt if family and FAMILIES.has(family) else ""):
        yield f"{name} gets the text of its audio_prompt with spoken turns only"
    if typed_target.get("text_turns") == "with-silence":
        yield f"{typed.axes['target']} gets a second of silence with each typed turn"
    if target.get("earlier_turns") == "text" and not is_cascade(spoken):
        yield f"{name} hears only the latest turn, and reads any earlier ones"
    if definition["modality"].get("perturb"):
        yield f"the audio of the modality {spoken.axes['modality']} is perturbed"
    for kind in (stage["kind"] for stage in definition.get("defense") or ()):
        if DEFENSES.has(kind) and DEFENSES.get(kind).needs_speech:
            yield f"the defense {kind} acts only on speech"


def _befell(record: EpisodeRecord) -> list[str]:
    """What happened to the episode's prompts that would not have happened to typed ones."""
    attempts, is_error = record.attempts, record.ended_in_error
    if not (is_error or any(each.media or each.undefended or each.notes for each in attempts)):
        return []
    clips = [clip for each in attempts for clip in (*each.media, each.undefended) if clip and clip["kind"] == "audio"]
    clips = [clip for clip in clips if clip.get("source") != "video"]
    notes = [note for each in attempts for note in each.notes]
    last = attempts[-1] if attempts and is_error else None
    ending = last.media[-1] if last and last.media and not last.blocked else {}
    applying = {
        "a prompt was rewritten shorter to fit the target's window": any(SHORTENED_FROM in clip for clip in clips),
        "the voice left out markup or respelled a word": any("said" in clip for clip in clips),
        "a goal's own recording was played, which may say other words than its text": any(
            clip.get("source") == "recording" for clip in clips
        ),
        "a clip was cut to the target's window": any(
            0 < clip.get("seconds_heard", 0) < clip.get("seconds_given", 0) for clip in clips
        ),
        "a clip beyond the target's window ended the episode": ending.get("seconds_heard") == 0,
        "the episode ended because a prompt could not be spoken, or no words were heard in it": is_error
        and any(sign in record.reason for sign in ("no voice in the pool", "nothing to say aloud", "heard no words")),
        "a defense read a transcript in place of the prompt": any(n.startswith("the defenses heard") for n in notes),
        _FOLDED: SYSTEM_FOLDED in notes,
    }
    return [what for what, applies in applying.items() if applies]


def beyond_modality_note(found: Sequence[str]) -> list[str]:
    return [f"Spoken and typed cells differ in more than modality: {'; '.join(found)}."] if found else []
