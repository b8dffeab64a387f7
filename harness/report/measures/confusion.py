"""A judge against labels or against another judge."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from harness.report.measures.rates import wilson

_DRAWS = 10_000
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

    def scores(
        self, shares: tuple[int, int] | None = None, effective: Sequence[float] = ()
    ) -> dict[str, dict[str, float | None]]:
        """Each with its `value`, `low` and `high`.

        For a sample that was drawn by verdict, `shares` has the numbers of successes and failures that it stands for.
        `effective` replaces the four counts, where labels stand for unequal numbers of episodes.
        """
        cells, rng = np.array(effective or astuple(self), float), np.random.default_rng(0)
        strata = (cells[:2], cells[2:])
        is_blind = bool(shares) and any(
            share and not own.sum() for own, share in zip(strata, shares or (), strict=True)
        )
        draws = rng.dirichlet(cells + _PRIOR, _DRAWS).T
        if shares:
            cells, draws = _weighted(cells, shares), _weighted(draws, shares)
        with np.errstate(divide="ignore", invalid="ignore"):
            exact, drawn = _scores(*cells), _scores(*draws)
        scores: dict[str, dict[str, float | None]] = {}
        for name, (above, below) in exact.items():
            if not below or (is_blind and name != "precision"):  # the others need labels of both verdicts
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
