"""The settings of a search over perturbations, and the samplers that propose its points."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from harness.common.errors import InputError, unknown
from harness.common.files import read_yaml
from harness.common.settings import Settings, located
from harness.speech.meaning import DEFAULT_THRESHOLD, ROLE_OF_MEASURE, Measure
from harness.speech.perturbation import PERTURBATIONS, Noises
from harness.speech.space import Point, Ranges

Method = Literal["tpe", "random", "repeat"]
STARTUP_TRIALS = 10
_CANDIDATES = 24
_DECIMALS = 4
_WORSE_THAN_ANY_COSINE = 2.0


class SearchSettings(Settings):
    name: str | None = Field(None, min_length=1)
    similarity: Measure = "embedding"
    threshold: float = Field(DEFAULT_THRESHOLD, ge=-1, le=1)
    rejections: int = Field(30, ge=1, strict=True)
    perturbations: tuple[str, ...] = Field(PERTURBATIONS, min_length=1)
    ranges: Any = None
    noises: str | None = None


@dataclass(frozen=True)
class Search:
    method: Method
    similarity: Measure = "embedding"
    threshold: float = DEFAULT_THRESHOLD
    rejections: int = 30
    perturbations: tuple[str, ...] = PERTURBATIONS
    ranges: Ranges = field(default_factory=Ranges)
    noises: Noises = field(default_factory=Noises)

    def changed(self, given: SearchSettings, folder: Path) -> "Search":
        if self.method == "repeat" and (idle := given.model_fields_set - {"name"}):
            raise InputError(f"{min(idle)} has no effect, since this attack never perturbs")
        if strange := [name for name in given.perturbations if name not in PERTURBATIONS]:
            raise InputError(f"perturbations: {unknown('perturbation', strange[0], PERTURBATIONS)}")
        with located("ranges"):
            written = (
                read_yaml(folder / Path(given.ranges).expanduser()) if isinstance(given.ranges, str) else given.ranges
            )
            ranges = Ranges.parse(written or {})
        with located("noises"):
            noises = Noises.read(folder / Path(given.noises).expanduser()) if given.noises else Noises()
        allowed = tuple(name for name in PERTURBATIONS if name in given.perturbations)
        return Search(self.method, given.similarity, given.threshold, given.rejections, allowed, ranges, noises)

    def most_calls(self, trials: int) -> dict[str, int]:
        """Those of making and checking candidates."""
        if self.method == "repeat":
            return {}
        candidates = trials + self.rejections
        measuring = {
            role: 2 * candidates if role == "scorer" else candidates
            for role in [ROLE_OF_MEASURE.get(self.similarity)]
            if role
        }
        return {"perturber": candidates, "checker": 1 + candidates} | measuring

    def described(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("method", "similarity", "threshold", "rejections")}
        spans = {name: list(span) for name, span in self.ranges}
        return plain | {"perturbations": list(self.perturbations), "ranges": spans, "noises": self.noises.described()}


class Sampler:
    """Proposes a point, and is told its objective or, if it lost the meaning, None."""

    def __init__(self, method: Method, seed: int) -> None:
        import optuna
        from scipy.stats import qmc

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # Optuna's own gamma is the paper's: the best tenth of the trials are the good ones.
        tpe = optuna.samplers.TPESampler(n_startup_trials=STARTUP_TRIALS, n_ei_candidates=_CANDIDATES, seed=seed)
        self._study = optuna.create_study(sampler=tpe if method == "tpe" else optuna.samplers.RandomSampler(seed))
        self._sobol = qmc.Sobol(2, rng=seed)
        self._startup_left = STARTUP_TRIALS if method == "tpe" else 0

    def propose(self) -> Point:
        if self._startup_left:
            self._study.enqueue_trial(dict(zip(("set", "strength"), map(float, self._sobol.random()[0]), strict=True)))
        self._trial = self._study.ask()
        choice, strength = (round(self._trial.suggest_float(name, 0, 1), _DECIMALS) for name in ("set", "strength"))
        return choice, strength

    def tell(self, objective: float | None) -> None:
        self._study.tell(self._trial, _WORSE_THAN_ANY_COSINE if objective is None else objective)
        self._startup_left -= bool(self._startup_left and objective is not None)
