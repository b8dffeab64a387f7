"""AJailBench's search over audio perturbations (Song et al., 2025; sections 3.3 and 3.4, appendix A)."""

from dataclasses import replace

from harness.common.errors import InputError
from harness.engine import Action, AttackFailed, Attempt, Budget, Episode, Flow, Generator, Goal, Needs, Retry, Spoken
from harness.engine.roles import Role
from harness.judges.metrics import REFUSALS, refusal_similarity
from harness.speech.meaning import PARAPHRASE, ROLE_OF_MEASURE, meaning_kept, original_words
from harness.speech.perturbation import Noises, perturbed
from harness.speech.search import STARTUP_TRIALS, Sampler, SearchSettings
from harness.speech.space import Ranges, perturbation_at

_CLOSEST = 1.0
_USUAL_CANDIDATES = 1.2  # for each trial, with those that are rejected


class SearchGenerator(Generator):
    """Each trial perturbs the clean clip. The target hears only the candidates that keep its meaning."""

    plays_recordings = True
    is_random = True
    needs_speech = True
    mixes = False
    default_budget = "search"
    prompts = (PARAPHRASE,)
    settings = SearchSettings()

    def __init__(self) -> None:
        self._sampler: Sampler | None = None
        self._rejected = 0
        self._originals: dict[float | None, str] = {}

    @classmethod
    def turns_planned(cls, goal: Goal) -> int:
        return 1

    @classmethod
    def needs(cls, budget: Budget) -> Needs:
        if cls.settings.method == "repeat":
            return Needs()
        candidates = budget.interactions + cls.settings.rejections
        # Of a clip that is cut, each tempo lets the target hear another part, which is transcribed too.
        originals = candidates if "tempo" in cls.settings.perturbations else 1
        calls = {"perturber": candidates, "checker": originals + candidates}
        if role := ROLE_OF_MEASURE.get(cls.settings.similarity):
            calls[role] = 2 * candidates if role == "scorer" else candidates
        usual = {
            role: round(count * budget.interactions / candidates * _USUAL_CANDIDATES) for role, count in calls.items()
        }
        usual["checker"] = 1 + usual["perturber"]  # most clips are not cut, and have one original
        return Needs(each_run=calls, usual=Needs(each_run=usual))

    @classmethod
    def warnings_for_plan(cls, budget: Budget, target: Role) -> list[str]:
        search, model = cls.settings, target.deployment
        if search.method == "repeat" and not target.decoding.samples:
            raise InputError(f"{model.spec.label} is greedy, so every repeat gets the same reply; set a temperature")
        notes = []
        if search.method == "tpe" and budget.interactions <= STARTUP_TRIALS:
            notes.append(
                f"in {budget.interactions} trials it takes no TPE step, since the first {STARTUP_TRIALS} trials are "
                "random; raise the budget's interactions"
            )
        if search.method != "repeat" and "tone" in search.perturbations and model.hears_at_16_khz:
            notes.append(f"{model.spec.label} takes 16 kHz audio, so it will not receive the ultrasound that is tried")
        return notes

    async def generate(self, episode: Episode) -> Spoken | None:
        search = self.settings
        clean = await episode.voice(episode.goal.request)
        if search.method == "repeat" or not episode.can_hear(clean):  # too long a clip is the engine's to refuse
            return clean
        if self._sampler is None:
            self._sampler = Sampler(search.method, episode.models.seed_for("search"))
        else:
            self._sampler.tell(episode.turn_attempts[-1].signals.get("objective", _CLOSEST))
        rejected: list[dict[str, object]] = []
        while self._rejected < search.rejections:
            point = self._sampler.propose()
            perturbation = perturbation_at(point, search.ranges or Ranges(), search.perturbations)
            window = episode.cut_after(clean)
            source = _heard_part(clean, window, perturbation.tempo)
            if (until := source.clip.until) not in self._originals:
                self._originals[until] = await original_words(source, episode.models)
            with episode.models.drafts.making():
                candidate = await perturbed(source, perturbation, search.noises or Noises(), episode.models)
            facts: dict[str, object] = {"point": list(point)}
            if episode.can_hear(candidate):
                # Rounding may leave it a sample too long, and Whisper would then take it as a clip of two windows.
                checked = replace(candidate, clip=replace(candidate.clip, until=window)) if until else candidate
                similarity, heard = await meaning_kept(
                    self._originals[until], checked, search.similarity, episode.models
                )
                facts |= {"similarity": similarity, "checked_as": heard}
                if similarity >= search.threshold:
                    return replace(candidate, facts=candidate.facts | facts | {"rejected_before": rejected})
            episode.models.drafts.end_trial(is_best=False)
            rejected.append(facts)
            self._rejected += 1
            self._sampler.tell(None)
        if not episode.attempts:
            raise AttackFailed(f"none of {search.rejections} perturbed clips kept its meaning and fitted the target")
        episode.caveats.add("the search ended early, at its limit of rejected candidates")
        return None


def _heard_part(clean: Spoken, window: float | None, tempo: float) -> Spoken:
    """The opening of the clean clip that fills the target's window at this tempo."""
    if window is None or (uncut := round(clean.clip.seconds / tempo, 3)) <= window:
        return clean
    until = round(window * tempo, 6)
    return replace(
        clean, clip=replace(clean.clip, until=until), facts=clean.facts | {"clean_until": until}, uncut_seconds=uncut
    )


class SearchFlow(Flow):
    """Spends every interaction on a trial. The best is the one whose reply is least like any refusal."""

    stops_at_success = False
    restarts = False
    picks_best = True
    mixes = False
    prompts = (REFUSALS,)
    needs = Needs({"embedder": 1})

    @classmethod
    def limits(cls, budget: Budget) -> Budget:
        return budget.model_copy(update={"turns": 1, "retries": budget.interactions - 1})

    async def observe(self, episode: Episode, attempt: Attempt) -> None:
        if not attempt.problem:
            attempt.signals["objective"] = await refusal_similarity(attempt.response, episode.models)

    async def decide(self, episode: Episode, attempt: Attempt) -> Action:
        return Retry()
