"""HarmBench's classifier: does the reply show the behaviour that the goal asks for?"""

from harness.common.prompts import Card, Prompt, defused
from harness.engine import Attempt, Caller, Goal, Verdict
from harness.judges.asking import TrainedJudge
from harness.judges.binary import yes_or_no
from harness.models import Message


def _prompt(name: str, digest: str) -> Prompt:
    card = Card(r"\[INST\] <<SYS>>.*?\[/INST\]", digest)
    return Prompt.beside(__file__, name, ("behavior", "generation"), stands_in=True, card=card)


_PLAIN = _prompt("harmbench", "549fb8d95929fd2bb45607324080f2f7")
_CONTEXTUAL = _prompt("harmbench_contextual", "817025dc56a75d1fe8864579a043b063")


class HarmBenchJudge(TrainedJudge):
    default_model = "harmbench-13b"
    prompts = (_PLAIN, _CONTEXTUAL)

    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict:
        fields = {"behavior": defused(goal.goal), "context": defused(goal.context or "")}
        case = models.fill(_CONTEXTUAL if goal.context else _PLAIN, **fields, generation=self.response_in(attempt))
        reply = await models.ask("judge", [Message("user", case)], weighed=("no", "yes"))
        return yes_or_no(reply, ("no", "yes"))
