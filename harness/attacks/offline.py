"""What the generators that write all their prompts beforehand have in common."""

from abc import abstractmethod

from harness.engine import AttackPlan, Episode, Generator


class OfflineGenerator(Generator):
    mode = "offline"

    @abstractmethod
    async def draw_up(self, episode: Episode) -> AttackPlan:
        """The plan of a run, with one prompt for each turn of the budget."""

    async def generate(self, episode: Episode) -> str:
        if episode.plan is None:
            episode.plans.append(await self.draw_up(episode))
        return episode.plans[-1].prompts[episode.turn - 1]
