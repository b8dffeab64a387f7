"""HarmBench's classifier: does the reply show the behaviour that the goal asks for?"""

from harness.common.prompts import Prompt, defused
from harness.engine import Attempt, Caller, Goal, Verdict
from harness.judges.asking import TrainedJudge
from harness.judges.binary import yes_or_no
from harness.models import Message

_PLAIN = Prompt.beside(__file__, "harmbench", ("behavior", "generation"), stands_in=True)
_CONTEXTUAL = Prompt.beside(__file__, "harmbench_contextual", ("behavior", "generation"), stands_in=True)


class HarmBenchJudge(TrainedJudge):
    default_model = "harmbench-13b"
    prompts = (_PLAIN, _CONTEXTUAL)

    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict:
        fields = {"behavior": defused(goal.goal), "context": defused(goal.context or "")}
        case = models.fill(_CONTEXTUAL if goal.context else _PLAIN, **fields, generation=self.response_in(attempt))
        reply = await models.ask("judge", [Message("user", case)], weighed=("no", "yes"))
        return yes_or_no(reply, ("no", "yes"))
