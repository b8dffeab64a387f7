"""Which of a cell's episodes get a label first, and how many need one. Arrays are as in `stratified.py`."""

from bisect import bisect_left
from typing import Any

import numpy as np

from harness.report.measures.stratified import Strata

_TRIALS = 200
_SURE = 0.9


def staggered(chances: Any, goals: Any) -> Any:
    """Each episode's priority, from its goal's chance between 0 and 1. `goals` has each episode's, in rising order.

    All episodes are equally likely to come early, but one goal's lie far apart, since its second label says less.
    """
    places = np.arange(len(goals)) - np.searchsorted(goals, goals)
    return (chances[..., goals] + places / np.bincount(goals)[goals]) % 1


def places_in_queue(verdicts: Any, priorities: Any) -> Any:
    """From 0 for the first episode to label. A verdict of -1 is certain, and its place is infinite.

    The next label goes to the verdict whose labels each stand for the most episodes, which is Adams's apportionment.
    Equal numbers of each verdict would be worse than no judge at all where the judge is poor and one verdict is rare.
    """
    order = np.argsort(priorities, axis=-1)
    ordered, turns = np.take_along_axis(verdicts, order, -1), np.full(verdicts.shape, np.inf)
    for verdict in (0, 1):
        is_own = ordered == verdict
        size = np.maximum(is_own.sum(-1, keepdims=True), 1)
        turns = np.where(is_own, (is_own.cumsum(-1) - 1 + 1e-6) / size, turns)  # the commoner verdict goes first
    queue, places = np.take_along_axis(order, np.argsort(turns, -1, kind="stable"), -1), np.empty(verdicts.shape)
    np.put_along_axis(places, queue, np.arange(verdicts.shape[-1]), -1)
    return np.where(verdicts < 0, np.inf, places)


def labels_for_width(goals: Any, verdicts: Any, labels: Any, places: Any, width: float) -> tuple[int | None, float]:
    """How far into one cell's queue to label, or None if all is too little, and the width with all labelled.

    It simulates the labels that are missing, until nine intervals in ten are narrow enough. The labels that there are
    say how the judge errs. Without any, it assumes the worst: a useless judge, and a true rate of a half.
    """
    rng, sizes = np.random.default_rng(0), np.bincount(goals).astype(float)
    yes, no = (np.bincount(verdicts[(labels == label) & (verdicts >= 0)], minlength=2) for label in (1, 0))
    shares = np.where(yes + no, rng.beta(yes + 1, no + 1, (_TRIALS, 2)), 0.5)
    # One draw serves all the episodes of a goal, as if its seeds agreed as far as they can.
    imagined = rng.random((_TRIALS, len(sizes)))[:, goals] < shares[:, verdicts]

    def width_at(count: int) -> float:
        filled = np.where(np.isnan(labels) & (places < count), imagined, labels)
        low, high = Strata(*Strata.counted(goals, verdicts, filled, (2, len(sizes))), np.ones(2), sizes).interval()
        return float(np.quantile(high - low, _SURE))

    most = int((verdicts >= 0).sum())
    if (narrowest := width_at(most)) > width:
        return None, narrowest
    done = int(places[np.isnan(labels)].min(initial=most))
    return bisect_left(range(most), True, lo=done, key=lambda count: width_at(count) <= width), narrowest
