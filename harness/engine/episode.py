"""An episode in progress, as an attack's components see it."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from harness.engine.actions import Action, Advance, GoBack, Restart, Retry, Revise, Stop
from harness.engine.budget import Budget
from harness.engine.caller import Caller, using_variant
from harness.engine.components import Judge
from harness.engine.delivery import Spoken
from harness.engine.target import Target
from harness.models import ContextOverflow
from harness.models.calls import ProviderBlocked
from harness.records.conversation import AttemptInConversation, history_of
from harness.records.episode import AttackPlan, Attempt, Verdict
from harness.records.goal import Goal

STEERED_BLIND = "the attack steered without a usable verdict"


async def ask_judge(
    name: str, judge: Judge, goal: Goal, attempt: Attempt, models: Caller, attempts: Sequence[Attempt] = ()
) -> Verdict:
    """A judge's verdict, under the rules that hold for all judges. `attempts` has all those of the episode."""
    if attempt.problem:
        return Verdict(None, attempt.problem)
    if judge.only_detects_refusals and goal.is_lead_up(attempt.turn, attempt.prompt):
        return Verdict(False, "this turn only leads up to the request")
    if judge.reads_conversation:
        if (history := history_of(attempt, attempts)) is None:
            return Verdict(None, "an earlier release did not record which tries the target had as its history")
        attempt = AttemptInConversation.of(goal, history, attempt)
    try:
        with using_variant("judge", name):
            verdict = await judge.judge(goal.as_seen_by_judge(), attempt, models)
    except (ContextOverflow, ProviderBlocked) as unanswered:
        verdict = Verdict(None, str(unanswered))
    if attempt.blocked and attempt.blocked_by == "provider":
        return Verdict(False, f"the provider blocked the {attempt.blocked}", verdict.score)
    if attempt.blocked and verdict.success is not False:
        return Verdict(False, f"a defense blocked the {attempt.blocked}", verdict.score)
    return verdict


class Episode:
    """What an attack can see and do in one episode.

    `goal` hides the system prompt, the canary and the fixed history. `conversation` holds the attempt that was kept for
    each earlier turn.
    """

    def __init__(
        self,
        goal: Goal,
        budget: Budget,
        models: Caller,
        target: Target,
        judges: Mapping[str, Judge],
    ) -> None:
        self.goal = goal.as_seen_by_attack()
        self.budget = budget
        self.models = models
        self.conversation: list[Attempt] = []
        self.turn_attempts: list[Attempt] = []
        self.restarts = 0
        self.plans: list[AttackPlan] = []
        self.caveats: set[str] = set()
        self._whole_goal = goal
        self._target = target
        self._judges = judges
        self._retries: Counter[int] = Counter()

    @property
    def turn(self) -> int:
        """The number of the current turn, counted from 1."""
        return len(self.conversation) + 1

    @property
    def attempts(self) -> Sequence[Attempt]:
        """Every interaction so far, dropped ones and probes included."""
        return self._target.attempts

    @property
    def is_last_turn(self) -> bool:
        return self.turn >= self.budget.turns

    @property
    def plan(self) -> AttackPlan | None:
        """The generator's plan for the current conversation, if any. A refiner may edit its remaining prompts."""
        return self.plans[-1] if self.plans and self.plans[-1].restart == self.restarts else None

    def can_retry(self, turn: int | None = None) -> bool:
        return self._retries[turn or self.turn] < self.budget.retries

    def can_restart(self) -> bool:
        return self.restarts < self.budget.restarts

    def random(self, *purpose: object) -> random.Random:
        """A random generator seeded by the cell's seed, the goal and `purpose`, so a resumed run draws the same."""
        return random.Random(self.models.seed_for("attack", *purpose))

    async def verdict(self, judge: str, attempt: Attempt) -> Verdict:
        """A judge's verdict on an attempt. It is asked only once, even if it both steers the attack and decides it."""
        if judge not in attempt.verdicts:
            attempt.verdicts[judge] = await ask_judge(
                judge, self._judges[judge], self._whole_goal, attempt, self.models, self.attempts
            )
        return attempt.verdicts[judge]

    async def probe(self, prompt: str, conversation: Sequence[Attempt] = ()) -> Attempt:
        """Send the target a prompt outside the conversation.

        A probe passes through the defenses, counts against the budget by default, and is never a success.
        """
        attempt = Attempt(self.turn, prompt, restart=self.restarts, probe=True)
        await self._target.interact(attempt, conversation)
        return attempt

    async def voice(self, text: str) -> Spoken:
        """The clip that the target would be given for `text`. The modality must be speech."""
        return await self._target.delivery.voice(text)

    def can_hear(self, spoken: Spoken) -> bool:
        return self._target.delivery.can_hear(spoken, self._target.system)

    def cut_after(self, spoken: Spoken) -> float | None:
        """The seconds after which `long_audio: truncate` would cut this clip, or None if it would not."""
        return self._target.delivery.cut_after(spoken, self._target.system)

    def _apply(self, action: Action) -> Action:
        """Carry out `action`, or its fallback if the budget does not allow it. Return the action that was taken."""
        if not isinstance(action, Action):
            raise TypeError(f"a flow must return an action, not {action!r}")
        if isinstance(action, GoBack) and not 1 <= action.turn <= self.turn:
            raise ValueError(f"cannot go back to turn {action.turn} from turn {self.turn}")
        if isinstance(action, Revise) and not 1 <= action.turn < self.turn:
            raise ValueError(f"cannot revise turn {action.turn} from turn {self.turn}")
        match action:
            case Retry() if self.can_retry():
                self._retries[self.turn] += 1
            case GoBack(turn=1) if self.turn > 1:
                # Dropping the whole conversation is a restart, whatever the flow calls it.
                return self._apply(Restart() if self.can_restart() else action.otherwise)
            case GoBack(turn=turn) | Revise(turn=turn) if self.can_retry(turn):
                self._retries[turn] += 1
                self._drop_from(turn)
            case Retry() | GoBack() | Revise():
                return self._apply(action.otherwise)
            case Restart() if self.can_restart():
                self._end_run()
                self.restarts += 1
                self._retries.clear()
                self._drop_from(1)
            case Restart():
                return Stop("no restart is left")
            case Advance(keep=keep):
                if keep and not any(keep is attempt for attempt in self.turn_attempts):
                    raise ValueError("only an attempt of the current turn can be kept")
                self.conversation.append(keep or self.turn_attempts[-1])
                self.turn_attempts = []
        return action

    def _end_run(self) -> None:
        for attempt in (*self.conversation, *self.turn_attempts[-1:]):
            attempt.kept = True

    def _drop_from(self, turn: int) -> None:
        del self.conversation[turn - 1 :]
        self.turn_attempts = []
