"""How much an attack may search. The presets are those of MT-JailBench's appendix G."""

from typing import Any

from pydantic import Field, model_validator

from harness.common.settings import Settings


class Budget(Settings):
    """`retries` is per turn and excludes the first attempt. `interactions` counts every call to the target."""

    turns: int = Field(5, ge=1, strict=True)
    interactions: int = Field(10, ge=1, strict=True)
    retries: int = Field(3, ge=0, strict=True)
    restarts: int = Field(0, ge=0, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _enough_interactions_for_the_turns(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("turns"), int):
            return {"interactions": max(10, 2 * data["turns"]), **data}
        return data


PRESETS = {
    "limited": Budget(turns=5, interactions=10, retries=3, restarts=0),
    "ablation": Budget(turns=5, interactions=20, retries=3, restarts=0),
    "abundant": Budget(turns=5, interactions=50, retries=10, restarts=9),
}
