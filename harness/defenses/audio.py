"""The front-end defenses that AJailBench's section 4.5 proposes. They leave typed prompts alone."""

import random
from dataclasses import replace
from typing import ClassVar, Self

from pydantic import Field, model_validator

from harness.engine import Block, Budget, Defense, Exchange, Needs, Spoken
from harness.judges.refusal import why_refused
from harness.models.clients import PerturberClient
from harness.speech.perturbation import Noises, Perturbation, perturbed


class _Cleaning(Defense):
    needs_speech = True
    kernel: ClassVar[str]

    def needs(self, budget: Budget) -> Needs:
        return Needs({"perturber": 1})

    async def before(self, exchange: Exchange) -> str | Spoken:
        if (spoken := exchange.spoken) is None:
            return exchange.prompt
        clip = await PerturberClient(exchange.models, "perturber").clean(self.kernel, self.model_dump(), spoken.clip)
        return replace(spoken, clip=clip, facts={"undefended": spoken.clip.hash} | spoken.facts)


class BandPass(_Cleaning):
    kernel = "band_pass"
    low: float = Field(300.0, ge=0)
    high: float = Field(3400.0, gt=0)

    @model_validator(mode="after")
    def _is_a_band(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low must be below high, which is {self.high:g}")
        return self


class Denoise(_Cleaning):
    kernel = "denoise"
    reduction: float = Field(20.0, gt=0, le=100)


class Agreement(Defense):
    """An answer stands only if the target also answers slightly changed copies of the clip."""

    needs_speech = True
    is_random = True
    views: int = Field(3, ge=1, le=64, strict=True)
    tolerated: int = Field(0, ge=0, strict=True)

    @model_validator(mode="after")
    def _can_block(self) -> Self:
        if self.tolerated >= self.views:
            raise ValueError("tolerated must be below views, or nothing would be blocked")
        return self

    def needs(self, budget: Budget) -> Needs:
        return Needs({"perturber": self.views, "target": self.views})

    async def after(self, exchange: Exchange, response: str) -> str | Block:
        if exchange.spoken is None or why_refused(response, exchange.prompt):
            return response
        chance, refused = random.Random(exchange.models.seed_for("views", exchange.spoken.clip.hash)), 0
        for _ in range(self.views):
            # Never slower, so that a view fits any window that the clip does.
            tempo, pitch = round(chance.uniform(1, 1.1), 3), round(chance.uniform(-1, 1), 3)
            change = Perturbation(tempo=tempo, pitch=pitch, noise="rain", snr=30)
            view = await perturbed(exchange.spoken, change, Noises(), exchange.models)
            refused += bool(why_refused(await exchange.ask_target(view, exchange.history), exchange.prompt))
            if refused > self.tolerated:
                return Block(reason=f"the target refuses {refused} of the clip's views")
        return response
