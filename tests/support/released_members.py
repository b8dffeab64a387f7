"""A program that uses the members of `Run` and `Recipe` that the manual leaves out. It also runs on release 0.1."""

from harness.attacks import ATTACKS
from harness.engine import Budget


def read_through_members(run):
    cell, group = run.cells[0], run.groups()[0]
    goal = next(iter(run.attacked))
    return {
        "attacked": run.attacked[goal]["goal"],
        "capped": cell.capped,
        "cells_with": [each.id for each in run.cells_with(cell.axes)],
        "checking_judges": run.checking_judges(cell),
        "corrected": run.corrected([cell]),
        "counts": run.counts([cell]).to_json(),
        "definitions": run.definitions[cell.id]["attack"],
        "described": run.described(cell, goal),
        "judge_views": run.judge_views(cell),
        "judged": run.judged(cell),
        "judged_counts": run.judged_counts([cell]).decided,
        "labelled": [each.id for each in run.labelled(cell.judging)[0]],
        "labels": sorted(run.labels.cells),
        "measure_names": sorted(run.measure_names()),
        "measured": run.measured(cell, "asr"),
        "rates": run.rates(group),
        "records": [[record["goal_id"], sorted(record["attempts"][0]["verdicts"])] for record in run.records(cell)],
        "stored_media": sorted(run.stored_media),
    }


def roles_of_attacks():
    return {name: sorted(ATTACKS.get(name).roles(Budget())) for name in ATTACKS.names()}
