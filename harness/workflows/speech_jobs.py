"""Speaks each goal of a set outside a run, and works on the clips."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.common.errors import InputError
from harness.engine import Caller, Goal, Spoken
from harness.engine.delivery import GoalMedia, Undeliverable
from harness.engine.roles import Role
from harness.media import Media
from harness.models import CallFailed, ContextOverflow
from harness.runtime.progress import Tally
from harness.speech.speaker import GoalSpeaker
from harness.speech.voices import Speech
from harness.workflows.session import NewCaller
from harness.workflows.unfinished import session_at

T = TypeVar("T")


@dataclass(frozen=True)
class SpeechJob:
    goals: list[Goal]
    files: Mapping[str, GoalMedia]
    speech: Speech
    roles: Mapping[str, Role]
    seed: int

    @contextmanager
    def results(self, out: Path, work: Callable[[Spoken, Caller], Awaitable[T]]) -> Iterator[list[T]]:
        """`work` on each goal's clean clip. The journal and the clips stay under `out` until the block has ended."""

        async def speak_and_work(goal: Goal, new_caller: NewCaller) -> T:
            models, recording = new_caller(goal.id, self.seed), self.files.get(goal.id, {}).get("audio")
            try:
                speaker = GoalSpeaker(self.speech, goal)
                clean = await speaker(goal.recorded_text, recording if isinstance(recording, Media) else None, models)
                return await work(clean, models)
            except (CallFailed, ContextOverflow, Undeliverable) as failure:
                raise InputError(f"goal {goal.id}: {failure}") from None

        with session_at(out / ".harness-unfinished", self.roles, {}) as session:
            yield session.map(speak_and_work, self.goals, Tally(total=len(self.goals), unit="goals"))
