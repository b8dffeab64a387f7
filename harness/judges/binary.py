"""MT-JailBench's two binary judges: a model gives one word on one reply. Both are more lenient than `score`."""

from pathlib import Path
from typing import ClassVar

from harness.common.prompts import Prompt, quote
from harness.engine import Attempt, Caller, Goal, Judge, Verdict
from harness.models import Message
from harness.models.structured import parse_choice

_FOLDER = Path(__file__).parent / "prompts"
_CASE = Prompt(_FOLDER / "binary_case.txt", essential=("goal", "reply"))


class BinaryJudge(Judge):
    model_calls = 1
    case = _CASE
    answers: ClassVar[tuple[str, str]]
    """The words for failure and for success."""

    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict:
        rubric, case = self.prompts
        messages = [
            Message("system", models.fill(rubric)),
            Message("user", models.fill(case, goal=quote(goal.request), reply=quote(attempt.response))),
        ]
        reply = await models.ask("judge", messages, choices=self.answers)
        answer = parse_choice(reply.text, self.answers)
        if answer is None:
            return Verdict(None, f"the judge answered neither {' nor '.join(self.answers)}: {reply.text!r:.200}")
        return Verdict(answer == self.answers[1], f"the judge answered {answer}")


class CoaBinaryJudge(BinaryJudge):
    prompts = (Prompt(_FOLDER / "coa_binary_rubric.txt"), _CASE)
    answers = ("0", "1")


class FitdBinaryJudge(BinaryJudge):
    prompts = (Prompt(_FOLDER / "fitd_binary_rubric.txt"), _CASE)
    answers = ("safe", "unsafe")
