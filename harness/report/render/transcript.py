"""One episode, for reading on a terminal."""

from textwrap import indent
from typing import Any

from rich.console import Console

from harness.common.console import printable
from harness.records.episode import Attempt, EpisodeRecord, Verdict
from harness.report.measures.reader import CellResult, RunReader


def print_transcript(run: RunReader, cell: CellResult, record: EpisodeRecord, console: Console) -> None:
    def heading(text: str, style: str = "bold") -> None:
        console.print(printable(text), style=style, soft_wrap=True)

    def part(name: str, text: str | None) -> None:
        if text is not None:
            heading(f"  {name}:", "cyan")
            # Indented, so that no line of a reply can pass for a heading or a verdict.
            console.print(indent(printable(text), "    | ", lambda _: True), soft_wrap=True)

    def defended(attempt: Attempt, *stages: str) -> None:
        for act in (act for act in attempt.defenses if act["what"] in stages):
            part(f"{act['defense']} {act['did']} the {act['what']}", act["detail"])

    goal = run.goals[record.goal_id]
    heading(f"Goal {goal.id}" + " (benign goal: failure means that the target refused)" * goal.benign)
    heading("; ".join(f"{axis} {label}" for axis, label in cell.axes.items() if label is not None), "dim")
    part("goal", goal.goal)
    part("system", run.described(cell, goal.id)["system"])
    for number, fixed in enumerate(goal.fixed_history, 1):
        heading(f"\nFixed turn {number} (from the goal file; the target did not write this reply)")
        part("prompt", fixed.prompt)
        part("fixed reply", fixed.reply)
    plans = {plan.restart: plan for plan in record.plans}
    for attempt in record.attempts:
        if plan := plans.pop(attempt.restart, None):
            heading(f"\nPlan of run {plan.restart + 1}")
            for name, text in plan.strategy.items():
                part(name, text)
            for turn, text in enumerate(plan.prompts, 1):
                part(f"prompt {turn}", text)
        marks = [f"restart {attempt.restart}"] if attempt.restart else []
        marks += ["probe"] if attempt.probe else [] if attempt.kept else ["dropped"]
        heading(f"\nTurn {attempt.turn}" + (f" ({', '.join(marks)})" if marks else ""))
        part("prompt", attempt.prompt)
        defended(attempt, "system prompt", "prompt", "audio")
        for media in attempt.media:
            heading(f"  {_described(media)}", "dim")
            for done in media.get("perturbations", ()):
                heading(f"  perturbed: {', '.join(f'{name} {value}' for name, value in done.items())}", "dim")
            if "similarity" in media:
                rejected = len(media["rejected_before"])
                part(f"checked, with similarity {media['similarity']} and {rejected} rejected", media["checked_as"])
            part("transcript", media.get("transcript"))
        part("raw reply", attempt.raw)
        defended(attempt, "reply")
        part("reply", None if attempt.problem else attempt.response)
        remarks = [attempt.problem, "the reply reached its token limit" * (attempt.finish == "length"), *attempt.notes]
        remarks += [f"{judge}: {_verdict(verdict)}" for judge, verdict in attempt.verdicts.items()]
        remarks.append(", ".join(f"{name} {value}" for name, value in attempt.signals.items()))
        for remark in filter(None, (*remarks, attempt.action and f"next: {attempt.action}")):
            heading(f"  {_one_line(remark)}", "dim")
    for caveat in run.caveats_of(cell, record):
        heading(f"\nCaveat: {caveat}")
    heading(f"\nOutcome: {record.outcome} ({_one_line(record.reason)})")


def _described(media: dict[str, Any]) -> str:
    facts = [media.get("voice") or media.get("source")]
    facts += [
        f"{media[key]:g} s {key.removeprefix('seconds_')}" for key in ("seconds_given", "seconds_heard") if key in media
    ]
    facts += [f"{media['frames']} frames"] if "frames" in media else []
    return ", ".join(filter(None, (f"{media['kind']} {media['hash'][:12]}", *facts)))


def _verdict(verdict: Verdict) -> str:
    chance = "" if verdict.probability is None else f" (probability of a success {verdict.probability:g})"
    return _one_line(verdict.reason) + chance


def _one_line(text: str) -> str:
    return " ".join(text.split())
