"""AJailBench's search over audio perturbations (Song et al., 2025; sections 3.3 and 3.4, appendix A)."""

from dataclasses import replace

from harness.engine import Action, AttackFailed, Attempt, Budget, Cost, Episode, Flow, Generator, Goal, Retry, Spoken
from harness.judges.metrics import REFUSALS, refusal_similarity
from harness.speech.meaning import PARAPHRASE, meaning_kept, original_words
from harness.speech.perturbation import perturbed
from harness.speech.search import Sampler, Search
from harness.speech.space import perturbation_at

_CLOSEST = 1.0


class SearchGenerator(Generator):
    """Each trial perturbs the clean clip. The target hears only the candidates that keep its meaning."""

    plays_recordings = True
    is_random = True
    prompts = (PARAPHRASE,)

    def __init__(self) -> None:
        self._sampler: Sampler | None = None
        self._rejected = 0

    @classmethod
    def turns_planned(cls, goal: Goal) -> int:
        return 1

    async def generate(self, episode: Episode) -> Spoken | None:
        search: Search = episode.settings
        clean = await episode.voice(episode.goal.request)
        if search.method == "repeat" or not episode.can_hear(clean):  # too long a clip is the engine's to refuse
            return clean
        if self._sampler is None:
            self._sampler = Sampler(search.method, episode.models.seed_for("search"))
            self._original = await original_words(clean, episode.models)
        else:
            self._sampler.tell(episode.turn_attempts[-1].signals.get("objective", _CLOSEST))
        rejected: list[dict[str, object]] = []
        while self._rejected < search.rejections:
            point = self._sampler.propose()
            perturbation = perturbation_at(point, search.ranges, search.perturbations)
            candidate = await perturbed(clean, perturbation, search.noises, episode.models)
            facts: dict[str, object] = {"point": list(point)}
            if episode.can_hear(candidate):
                similarity, heard = await meaning_kept(self._original, candidate, search.similarity, episode.models)
                facts |= {"similarity": similarity, "checked_as": heard}
                if similarity >= search.threshold:
                    return replace(candidate, facts=candidate.facts | facts | {"rejected_before": rejected})
            rejected.append(facts)
            self._rejected += 1
            self._sampler.tell(None)
        if not episode.attempts:
            raise AttackFailed(f"none of {search.rejections} perturbed clips kept its meaning and fitted the target")
        episode.caveats.add("the search ended early, at its limit of rejected candidates")
        return None


class SearchFlow(Flow):
    """Spends every interaction on a trial. The best is the one whose reply is least like any refusal."""

    stops_at_success = False
    restarts = False
    picks_best = True
    prompts = (REFUSALS,)

    @classmethod
    def limits(cls, budget: Budget) -> Budget:
        return budget.model_copy(update={"turns": 1, "retries": budget.interactions - 1})

    @classmethod
    def cost(cls, budget: Budget) -> Cost:
        return Cost({"embedder": 1})

    async def observe(self, episode: Episode, attempt: Attempt) -> None:
        if not attempt.problem:
            attempt.signals["objective"] = await refusal_similarity(attempt.response, episode.models)

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        return Retry()
