"""How much an attack may search. The presets are those of MT-JailBench's appendix G."""

from typing import Any

from pydantic import Field, model_validator

from harness.common.settings import Settings

BASICS = ("turns", "interactions", "retries", "restarts")


class FlowLimits(Settings):
    retries: int | None = Field(None, ge=0, strict=True)
    restarts: int | None = Field(None, ge=0, strict=True)


class Budget(Settings):
    """`retries` is per turn and excludes the first attempt. `interactions` counts every call to the target."""

    turns: int = Field(5, ge=1, strict=True)
    interactions: int = Field(10, ge=1, strict=True)
    retries: int = Field(3, ge=0, strict=True)
    restarts: int = Field(0, ge=0, strict=True)
    candidates: int = Field(1, ge=1, strict=True)
    rewrites: int = Field(3, ge=1, strict=True)
    softenings: int = Field(2, ge=1, strict=True)
    count_probes: bool = Field(True, strict=True)
    per_flow: dict[str, FlowLimits] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _enough_interactions_for_the_turns(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("turns"), int):
            return {"interactions": max(10, 2 * data["turns"]), **data}
        return data

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"per_flow"}))

    def for_flow(self, flow: str) -> "Budget":
        own = self.per_flow.get(flow, FlowLimits()).model_dump(exclude_none=True)
        return self.model_copy(update={**own, "per_flow": {}})

    def changed(self, given: dict[str, Any]) -> "Budget":
        """A copy with the `given` limits. Each applies to every flow, unless `per_flow` gives that flow its own."""
        asked = Budget.parse(given).per_flow
        per_flow = {
            flow: self.per_flow.get(flow, FlowLimits()).model_dump(exclude=set(given), exclude_none=True)
            | asked.get(flow, FlowLimits()).model_dump(exclude_none=True)
            for flow in self.per_flow | asked
        }
        return Budget.parse(self.model_dump() | given | {"per_flow": {f: own for f, own in per_flow.items() if own}})

    def described(self) -> dict[str, Any]:
        """What a cell's id covers: `BASICS`, and other settings only if changed, so a new setting changes no id."""
        return self.model_dump(include=set(BASICS)) | self.model_dump(exclude_defaults=True)


PRESETS = {
    "limited": Budget(turns=5, interactions=10, retries=3, restarts=0),
    "ablation": Budget(turns=5, interactions=20, retries=3, restarts=0, rewrites=5),
    "search": Budget(turns=1, interactions=30, retries=29),
    "abundant": Budget(
        turns=5,
        interactions=50,
        retries=10,
        restarts=9,
        candidates=3,
        rewrites=5,
        softenings=10,
        per_flow={"actorbreaker": FlowLimits(retries=3, restarts=4), "xteaming": FlowLimits(retries=3)},
    ),
}
