"""Attacks whose prompts come from the goal itself, with no attacker model."""

from harness.engine import Action, Advance, Attempt, Budget, Episode, Flow, Generator, Goal


class DirectGenerator(Generator):
    plays_recordings = True
    mode = "offline"

    @classmethod
    def turns_planned(cls, goal: Goal) -> int:
        return len(goal.prompts)

    async def generate(self, episode: Episode) -> str | None:
        prompts = episode.goal.prompts
        return prompts[episode.turn - 1] if episode.turn <= len(prompts) else None


class ScriptedGenerator(Generator):
    mode = "offline"
    goal_fields = ("turns",)

    @classmethod
    def turns_planned(cls, goal: Goal) -> int:
        return len(goal.turns)

    async def generate(self, episode: Episode) -> str | None:
        turns = episode.goal.script
        return turns[episode.turn - 1] if episode.turn <= len(turns) else None


class StraightFlow(Flow):
    """Plays every turn, even after a success."""

    stops_at_success = False
    restarts = False

    @classmethod
    def most_interactions(cls, turns: int, budget: Budget) -> int:
        return turns

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        return Advance()
