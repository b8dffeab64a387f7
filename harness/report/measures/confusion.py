"""A judge against labels or against another judge, and a success rate that is corrected for its error."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from harness.report.measures.rates import Counts, wilson

_DRAWS = 10_000
_FEWEST_DRAWS = 100
_PRIOR = 0.5  # Jeffreys's, whose intervals have close to their stated coverage


@dataclass(frozen=True)
class Confusion:
    """Positive means that the judge saw a success."""

    true_positive: int = 0
    false_positive: int = 0
    false_negative: int = 0
    true_negative: int = 0

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> "Confusion":
        """From each verdict and its label."""
        counts = Counter(pairs)
        return cls(*(counts[verdict, label] for verdict in (True, False) for label in (True, False)))

    @property
    def n(self) -> int:
        return sum(astuple(self))

    def scores(self, shares: tuple[int, int] | None = None) -> dict[str, dict[str, float | None]]:
        """Each with its `value`, `low` and `high`.

        For a sample that was drawn by verdict, `shares` has the numbers of successes and failures that it stands for.
        """
        cells, rng = np.array(astuple(self), float), np.random.default_rng(0)
        draws = rng.dirichlet(cells + _PRIOR, _DRAWS).T
        if shares:
            cells, draws = _weighted(cells, shares), _weighted(draws, shares)
        with np.errstate(divide="ignore", invalid="ignore"):
            exact, drawn = _scores(*cells), _scores(*draws)
        scores: dict[str, dict[str, float | None]] = {}
        for name, (above, below) in exact.items():
            if not below:
                scores[name] = dict.fromkeys(("value", "low", "high"))
                continue
            if name in ("f1", "kappa") or shares:
                low, high = np.quantile(np.divide(*drawn[name]), [0.025, 0.975]).tolist()
            else:
                low, high = wilson(float(above), float(below))
            value = float(above / below)
            scores[name] = {"value": value, "low": min(low, value), "high": max(high, value)}
        return scores


def _weighted(cells: Any, shares: tuple[int, int]) -> Any:
    strata = zip((cells[:2], cells[2:]), shares, strict=True)
    return np.concatenate([share * own / np.maximum(own.sum(0), 1e-300) for own, share in strata])


def _scores(tp: Any, fp: Any, fn: Any, tn: Any) -> dict[str, tuple[Any, Any]]:
    return {
        "accuracy": (tp + tn, tp + fp + fn + tn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "kappa": (2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
    }


def label_effects(cases: Collection[tuple[Hashable, Any, bool, bool]]) -> tuple[float, ...]:
    """The design effects of the labels of judged successes and of judged failures.

    Each case has an episode's cluster, what tells it from the cluster's others, its verdict and its label.
    """
    outcomes = {True: "success", False: "failure"}
    return tuple(
        Counts.of((cluster, outcomes[label]) for cluster, _, own, label in cases if own == verdict).design_effect
        for verdict in (True, False)
    )


def corrected_rate(
    own: Counts, others: Counts, labels: Confusion, blocked: int = 0, effects: Sequence[float] = (1, 1)
) -> tuple[float, float, float] | None:
    """The true rate behind `own`, and its 95% interval. The labels were drawn by verdict from `own` and `others`.

    They give the judge's sensitivity and specificity over all those episodes (Begg and Greenes), which then correct
    this rate (Rogan and Gladen). The interval comes from drawing every share in that calculation.
    The `blocked` episodes are further failures, which are certain. `effects` is from `label_effects`.
    """
    if not own.decided:
        return (0.0, *wilson(0, blocked)) if blocked else None
    rng, weight = np.random.default_rng(0), own.decided / (own.decided + others.decided)
    pairs = [(each.success / each.design_effect, each.failure / each.design_effect) for each in (own, others)]
    strata = (labels.true_positive, labels.false_positive), (labels.false_negative, labels.true_negative)
    pairs += [(yes / effect, no / effect) for (yes, no), effect in zip(strata, effects, strict=True)]
    # The first of each row is the observed share, and the rest are draws.
    rate, elsewhere, confirmed, missed = (
        np.append(yes / (yes + no) if yes + no else 0.5, rng.beta(yes + _PRIOR, no + _PRIOR, _DRAWS))
        for yes, no in pairs
    )
    judged = weight * rate + (1 - weight) * elsewhere
    truth = judged * confirmed + (1 - judged) * missed
    if others.decided and 0 < truth[0] < 1 and 0 < judged[0] < 1:
        sensitivity, false_alarms = judged * confirmed / truth, judged * (1 - confirmed) / (1 - truth)
        skill = sensitivity - false_alarms
        if skill[0] <= 0:  # a judge no better than chance says nothing of how cells differ
            return float(truth[0]), 0.0, 1.0
        truth = np.where(skill > 0, (rate - false_alarms) / np.maximum(skill, 1e-12), rng.integers(2, size=len(skill)))
    elif others.decided:  # the labels or the verdicts are all alike, which leaves the judge's skill unknown
        truth = rate * confirmed + (1 - rate) * missed
    reached = np.append(own.decided / (own.decided + blocked), np.ones(_DRAWS))
    if blocked:
        reached[1:] = rng.beta(own.decided / own.design_effect + _PRIOR, blocked / own.design_effect + _PRIOR, _DRAWS)
    rates, is_possible = truth.clip(0, 1) * reached, (truth >= 0) & (truth <= 1)
    ends = [float(rates[0]), *np.quantile(rates, [0.025, 0.975]).tolist()]
    if is_possible.mean() < 0.5:  # clipping alone would leave little or no width
        possible = rates[is_possible] if is_possible.sum() > _FEWEST_DRAWS else rate * reached
        ends += np.quantile(possible, [0.025, 0.975]).tolist()
    return ends[0], min(ends), max(ends)
