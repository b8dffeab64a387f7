"""The settings of a search over perturbations, and the samplers that propose its points."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, InstanceOf, field_validator, model_validator

from harness.common.errors import InputError, unknown
from harness.common.files import read_yaml
from harness.common.settings import located
from harness.engine import ComponentSettings
from harness.speech.meaning import DEFAULT_THRESHOLD, Measure
from harness.speech.perturbation import PERTURBATIONS, Noises
from harness.speech.space import Point, Ranges

Method = Literal["tpe", "random", "repeat"]
STARTUP_TRIALS = 10
_CANDIDATES = 24
_DECIMALS = 4
_WORSE_THAN_ANY_COSINE = 2.0


class SearchSettings(ComponentSettings):
    stored_under: ClassVar[str] = "search"
    in_label: ClassVar[bool] = False

    method: Method = "tpe"
    similarity: Measure = "embedding"
    threshold: float = Field(DEFAULT_THRESHOLD, ge=-1, le=1)
    rejections: int = Field(30, ge=1, strict=True)
    perturbations: tuple[str, ...] = Field(PERTURBATIONS, min_length=1)
    ranges: Ranges | None = None
    noises: InstanceOf[Noises] | None = None

    @field_validator("perturbations")
    @classmethod
    def _in_a_fixed_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if strange := [name for name in names if name not in PERTURBATIONS]:
            raise ValueError(unknown("perturbation", strange[0], PERTURBATIONS))
        return tuple(name for name in PERTURBATIONS if name in names)

    @model_validator(mode="after")
    def _have_an_effect(self) -> Self:
        if self.method == "repeat" and (idle := self.model_fields_set - {"method"}):
            raise ValueError(f"{min(idle)} has no effect, since this attack never perturbs")
        return self

    @classmethod
    def with_files_read(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        if "method" in given:
            raise InputError("method: it follows from the attack, which is apt, apt-random or apt-repeat")
        read = dict(given)
        if isinstance(ranges := given.get("ranges"), str):
            with located("ranges"):
                read["ranges"] = Ranges.parse(read_yaml(folder / Path(ranges).expanduser()) or {})
        if isinstance(noises := given.get("noises"), str):
            with located("noises"):
                read["noises"] = Noises.read(folder / Path(noises).expanduser()) if noises else None
        return read

    def described(self) -> dict[str, Any]:
        """The settings with their defaults filled in, since the ids of stored searches cover those too."""
        spans = {name: list(span) for name, span in self.ranges or Ranges()}
        files = {"ranges": spans, "noises": (self.noises or Noises()).described()}
        return self.model_dump(mode="json", exclude=set(files)) | files


class Sampler:
    """Proposes a point, and is then told its objective, or None if the clip at that point lost its meaning."""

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
