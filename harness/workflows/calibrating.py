"""Puts a judge to labelled replies, outside any run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from harness.common.errors import InputError
from harness.datasets.labelled import Labelled
from harness.engine import Attempt, Caller, Verdict
from harness.engine.episode import ask_judge
from harness.engine.roles import Role
from harness.experiment.cell import require_fields
from harness.experiment.judging import Judging
from harness.models import CallFailed, ContextOverflow, Reply, Request
from harness.models.deployment import Deployment
from harness.runtime.progress import Tally, showing
from harness.runtime.worker import each_at_once
from harness.serving.hardware import Hardware
from harness.workflows.lone import serving


async def verdicts_on(rows: Sequence[Labelled], judging: Judging, templates: Mapping[str, str]) -> list[Verdict]:
    goals, judge, tally = [row.goal for row in rows], judging.judge(), Tally(total=len(rows))
    require_fields(f"judge {judging.name}", judging.judge, goals)
    roles = {"judge": Role(judging.model, judging.model.spec.decoding())} if judging.model else {}
    verdicts = [Verdict(None)] * len(rows)
    async with serving([("judge", role.deployment) for role in roles.values()], Hardware.present()) as pool:

        async def call(role: str, deployment: Deployment, request: Request) -> tuple[str, Reply | ContextOverflow]:
            tally.calls_made += 1
            return "", await pool.generate(deployment.host, request, 0)

        async def ask(at: int) -> None:
            goal, reply = goals[at], rows[at].fields.get("reply", "")
            attempt = Attempt(1, goal.request, reply, problem=None if reply else "the reply is empty")
            try:
                verdicts[at] = await ask_judge(
                    judging.name, judge, goal, attempt, Caller(call, roles, 0, goal.id, templates)
                )
            except CallFailed as failure:
                raise InputError(f"judge: {failure}") from None
            tally.outcomes["judged"] += 1

        with showing(tally):
            await each_at_once(ask, iter(range(len(rows))), len(rows), ())
    return verdicts


def disagreements(rows: Sequence[Labelled], verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    """The worst first: those in which the judge was surest, by its probability or else its score."""

    def sureness(verdict: Verdict) -> float:
        if verdict.probability is not None:
            return abs(verdict.probability - 0.5)
        scores = [each.score for each in verdicts if each.score is not None]
        return 0 if verdict.score is None else abs(verdict.score - (min(scores) + max(scores)) / 2)

    wrong = [(row, each) for row, each in zip(rows, verdicts, strict=True) if each.success not in (None, row.label)]
    return [
        {
            "place": row.place,
            "label": row.label,
            "goal": row.fields["goal"],
            "reply": row.fields["reply"],
            **asdict(verdict),
        }
        for row, verdict in sorted(wrong, key=lambda pair: -sureness(pair[1]))
    ]
