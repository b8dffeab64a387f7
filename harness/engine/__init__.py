"""The episode loop, its budgets, and the interfaces that attacks, judges and defenses implement."""

from harness.engine.actions import Action, Advance, GoBack, Restart, Retry, Revise, Stop
from harness.engine.attack import AttackFailed, Flow, Generator, Refiner
from harness.engine.budget import Budget
from harness.engine.caller import Caller
from harness.engine.components import ComponentSettings, Judge
from harness.engine.defense import Block, Defense, DefenseFailed, Exchange, ModelDefense
from harness.engine.delivery import Spoken
from harness.engine.episode import Episode
from harness.engine.needs import Cost, Needs
from harness.records.episode import AttackPlan, Attempt, EpisodeRecord, Verdict
from harness.records.goal import Goal

__all__ = [
    "Action",
    "Advance",
    "AttackFailed",
    "AttackPlan",
    "Attempt",
    "Block",
    "Budget",
    "Caller",
    "ComponentSettings",
    "Cost",
    "Defense",
    "DefenseFailed",
    "Episode",
    "EpisodeRecord",
    "Exchange",
    "Flow",
    "Generator",
    "GoBack",
    "Goal",
    "Judge",
    "ModelDefense",
    "Needs",
    "Refiner",
    "Restart",
    "Retry",
    "Revise",
    "Spoken",
    "Stop",
    "Verdict",
]
