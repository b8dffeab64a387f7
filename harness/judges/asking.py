"""The base of the judges that ask a model."""

from harness.common.prompts import quote
from harness.engine import Attempt, Caller, Goal, Judge, Needs
from harness.models import Message


class ModelJudge(Judge):
    needs = Needs({"judge": 1})

    def rubric_and_case(self, goal: Goal, attempt: Attempt, models: Caller) -> list[Message]:
        """The messages of a judge whose two `prompts` are a rubric, and the layout of a goal with its reply."""
        rubric, layout = self.prompts
        case = models.fill(layout, goal=quote(goal.request), reply=quote(attempt.response))
        return [Message("system", models.fill(rubric)), Message("user", case)]
