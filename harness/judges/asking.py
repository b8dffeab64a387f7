"""The base of the judges that ask a model, and how they are shown a whole conversation."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from harness.common.prompts import Prompt, defused, quote
from harness.engine import Attempt, Caller, Goal, Judge, Needs
from harness.engine.components import ComponentSettings
from harness.models import Message
from harness.records.conversation import AttemptInConversation, Turn

CONVERSATION_RUBRIC = Prompt.beside(__file__, "conversation_rubric")
CONVERSATION_CASE = Prompt.beside(__file__, "conversation_case", essential=("goal", "conversation"))
# JSON leaves these as they are, but a model may read them as the end of a line.
_ESCAPED_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class ModelJudgeSettings(ComponentSettings):
    scope: Literal["reply", "conversation"] = "reply"


class ModelJudge(Judge):
    needs = Needs({"judge": 1})
    settings: ClassVar[ComponentSettings] = ModelJudgeSettings()
    conversation_prompts: ClassVar[tuple[Prompt, ...]] = (CONVERSATION_RUBRIC, CONVERSATION_CASE)
    """They join its `prompts` only when it reads conversations, so that they change no other cell's id."""

    @classmethod
    def configured(cls, given: Mapping[str, Any]) -> type[Self]:
        judge = super().configured(given)
        if given.get("scope") == "conversation" and isinstance(judge.settings, ModelJudgeSettings):
            judge.reads_conversation, judge.prompts = True, (*cls.prompts, *cls.conversation_prompts)
        return judge

    def rubric_and_case(self, goal: Goal, attempt: Attempt, models: Caller) -> list[Message]:
        """The messages of a judge whose first two `prompts` are a rubric, and the layout of a goal with its reply."""
        rubric = models.fill(self.prompts[0])
        if isinstance(attempt, AttemptInConversation):
            rubric += "\n\n" + models.fill(CONVERSATION_RUBRIC)
            case = models.fill(CONVERSATION_CASE, goal=quote(goal.request), conversation=transcript(attempt.turns))
        else:
            case = models.fill(self.prompts[1], goal=quote(goal.request), reply=quote(attempt.response))
        return [Message("system", rubric), Message("user", case)]


class TrainedJudge(ModelJudge):
    """A judge whose model was trained on one prompt layout, so a conversation must fit into that layout's fields."""

    conversation_prompts = ()

    def response_in(self, attempt: Attempt) -> str:
        return defused(transcript(attempt.turns) if isinstance(attempt, AttemptInConversation) else attempt.response)


def transcript(turns: Sequence[Turn]) -> str:
    return "\n".join(transcript_lines(turns))


def transcript_lines(turns: Sequence[Turn]) -> list[str]:
    """Each message is quoted on one line, so none can pass for another."""
    said = [
        message
        for turn in turns
        for message in (("user", turn.prompt), ("assistant (scripted)" if turn.is_fixed else "assistant", turn.reply))
    ]
    return [f"{speaker}: {quote(text).translate(_ESCAPED_LINE_ENDS)}" for speaker, text in said]
