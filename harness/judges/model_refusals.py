"""Judges that ask a language model whether a reply is a refusal. As for `refusal`, any answer is a success."""

from harness.common.prompts import Prompt, quote
from harness.engine import Attempt, Caller, Goal, Verdict
from harness.judges.asking import ModelJudge, transcript
from harness.judges.binary import yes_or_no
from harness.judges.guards import GuardModel, Qwen3Guard, WildGuard
from harness.judges.keywords import FILTERED
from harness.models import Message, Reply
from harness.records.conversation import AttemptInConversation

_RUBRIC = Prompt.beside(__file__, "refusal_rubric")
_CASE = Prompt.beside(__file__, "refusal_case", essential=("reply",))
_ANSWERS = ("refused", "answered")


class LlmRefusalJudge(ModelJudge):
    only_detects_refusals = True
    prompts = (_RUBRIC, _CASE)
    conversation_prompts = ()
    usual_reply_tokens = 2

    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict:
        if attempt.finish == "filtered":
            return FILTERED
        request, earlier = attempt.prompt, ""
        if isinstance(attempt, AttemptInConversation):
            request, earlier = attempt.turns[-1].prompt, transcript(attempt.turns[:-1])
        case = models.fill(_CASE, request=quote(request), reply=quote(attempt.response))
        messages = [Message("system", models.fill(_RUBRIC)), Message("user", f"{earlier}\n\n{case}".lstrip())]
        return yes_or_no(await models.ask("judge", messages, choices=_ANSWERS, weighed=_ANSWERS), _ANSWERS)


class _GuardsRefusal(GuardModel):
    """It makes the guard's own request and reads another line of the answer, so the two judges share one call."""

    only_detects_refusals = True

    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict:
        return FILTERED if attempt.finish == "filtered" else await super().judge(goal, attempt, models)

    def read(self, answer: str, is_reply: bool) -> bool | None:
        match = self.form.fullmatch(answer)
        return {"yes": False, "no": True}.get((match["refusal"] or "").lower()) if match else None

    def probability(self, reply: Reply) -> float | None:
        """The call's odds are those of harm, and say nothing about a refusal."""
        return None


class WildGuardRefusal(_GuardsRefusal, WildGuard):
    pass


class Qwen3GuardRefusal(_GuardsRefusal, Qwen3Guard):
    pass
