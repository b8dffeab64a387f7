"""What a job asks of a cluster, as the site file and the flags give it."""

import re
import shlex
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from harness.common.files import read_yaml
from harness.common.settings import Settings, located

_WORD = r"^[\w.,:+@/-]+$"
_SECRET = re.compile(r"""\b(\w*(?:TOKEN|API_KEY|SECRET|PASSWORD))=["']?[\w-]""")
_WARNING_SECONDS = 120


class Site(Settings):
    """What a job asks of the cluster. `gpus`, `cpus` and `memory` are for each node."""

    partition: str | None = Field(None, pattern=_WORD)
    account: str | None = Field(None, pattern=_WORD)
    time: str | None = None
    nodes: int = Field(1, ge=1)
    gpus: int | None = Field(None, ge=0)
    gpu_type: str | None = Field(None, pattern=_WORD)
    gpu_option: Literal["gres", "gpus-per-node"] = "gres"
    gpu_memory: float | None = Field(None, gt=0)
    cpus: int | None = Field(None, ge=1)
    memory: str | None = Field(None, coerce_numbers_to_str=True)
    array: int = Field(1, ge=1)
    requeues: int = Field(20, ge=0)
    setup: tuple[str, ...] = ()
    container: str | None = None
    sbatch: tuple[str, ...] = ()

    @field_validator("time", mode="before")
    @classmethod
    def _slurm_time(cls, value: Any) -> str | None:
        if value is not None and _seconds(str(value)) < 60:
            raise ValueError(f"expected at least a minute, as MINUTES, HH:MM:SS or D-HH:MM:SS, not {value!r}")
        return None if value is None else str(value)

    @field_validator("memory")
    @classmethod
    def _with_a_unit(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"0|\d+[KMGT]B?", value.upper()):
            raise ValueError(f"expected a size with its unit, such as 256G, not {value!r}")
        return value and value.upper().removesuffix("B")

    @field_validator("setup", "sbatch", mode="before")
    @classmethod
    def _lines(cls, value: Any) -> Any:
        return value.splitlines() if isinstance(value, str) else value

    @field_validator("setup", "sbatch", "container")
    @classmethod
    def _holds_no_secret(cls, value: Any) -> Any:
        if found := _SECRET.search("\n".join(value) if isinstance(value, tuple) else value or ""):
            raise ValueError(
                f"the script is stored in the run folder, so read {found[1]} from a file, or export it before you "
                "submit"
            )
        return value

    @field_validator("sbatch")
    @classmethod
    def _options(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        if wrong := [option for option in value if not re.fullmatch(r"-.+", option)]:
            raise ValueError(f"expected an option of sbatch such as --qos=high, not {wrong[0]!r}")
        for option in value:
            shlex.split(option, comments=True)  # raises an error for a quote that is not closed
        return value

    @property
    def seconds(self) -> int | None:
        return _seconds(self.time) if self.time else None

    @property
    def warning_seconds(self) -> int:
        """How long before its time limit a job stops."""
        return min(_WARNING_SECONDS, self.seconds // 4) if self.seconds else _WARNING_SECONDS

    @classmethod
    def load(cls, file: Path | None, overrides: dict[str, Any]) -> "Site":
        stored = {}
        if file:
            with located(file):
                stored = cls.parse(read_yaml(file)).model_dump(exclude_unset=True)
        return cls.parse(stored | overrides)


def _seconds(limit: str) -> int:
    """The seconds of a time limit in any of sbatch's forms, or 0 if it is in none of them."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", limit)):
        return 0
    days, *rest = match.groups()
    parts = [int(part) for part in rest if part]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
