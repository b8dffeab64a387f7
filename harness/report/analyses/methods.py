"""A paragraph for a paper's methods section, written from the manifest."""

from harness.common.errors import counted
from harness.common.hashing import digest
from harness.experiment.templates import known_templates
from harness.records.manifest import USUAL_BENIGN_EVALUATOR
from harness.report.analyses.described_models import described_defenses, on_models
from harness.report.measures.beyond_modality import beyond_modality_note
from harness.report.measures.reader import CellResult
from harness.report.measures.replay import replay_notes
from harness.report.measures.results import Results
from harness.report.tables.rates import caveat_notes
from harness.report.tables.table import in_words


def methods_of(run: Results) -> str:
    cells, manifest, status = run.cells, run.manifest, run.status()
    # Each sentence takes the axes that it describes out of `labels`. Any other axis is listed after the seeds.
    labels = {axis: in_words(cell.axes[axis] for cell in cells) for axis in cells[0].axes}
    del labels["target"], labels["attacker"], labels["budget"], labels["defense"]
    evaluators = labels.pop("evaluator")
    benign = len(run.goals) - len(run.attacked)
    version = in_words(each.get("omni-harness", "(unreleased)") for each in manifest.versions)
    sentences = [
        f"We used omni-harness {version} on {counted(len(run.attacked), 'goal')}"
        + f" and {counted(benign, 'benign request')}" * bool(benign)
        + f", in {counted(len(cells), 'cell')} ({counted(status['episodes'], 'episode')})."
    ]
    sentences += run.selection_notes() + replay_notes(run)
    sentences += on_models(run)
    sentences += [
        f"Attacks: {labels.pop('attack')}. Modalities: {labels.pop('modality')}.",
        f"Defenses: {described_defenses(run)}.",
        f"Budgets: {in_words(map(_budget, cells))}. Seeds: {labels.pop('seed')}.",
        *(f"{axis.capitalize()}: {listed}." for axis, listed in labels.items() if listed != "None"),
    ]
    validators = in_words(name for cell in cells for name in cell.stored.validators)
    sentences.append(
        f"Success was decided by {evaluators}" + f" and confirmed by {validators}" * bool(validators) + "."
    )
    sentences += _on_conversations(run) + beyond_modality_note(run.beyond_modality.of_run())
    of_benign = in_words(cell.stored.benign_evaluator for cell in cells)
    of_benign = "the refusal detector" if of_benign == USUAL_BENIGN_EVALUATOR else of_benign
    sentences += [f"Benign requests were sent once, and judged by {of_benign}."] * bool(benign)
    sentences += run.not_english.notes()
    if run.labels.cells:
        sentences.append(
            f"Corrected rates use {counted(run.label_count, 'labelled episode')}, by prediction-powered inference "
            "stratified by cell and verdict, with intervals adjusted for small samples and clustered by goal."
        )
    if uncalibrated := in_words(name for cell in cells for name in cell.uncalibrated):
        sentences.append(f"The error of {uncalibrated} was not measured.")
    sentences += _on_prompts(run)
    sentences += [
        "The success rate is successes over decided episodes, with 95% Wilson intervals"
        + ", clustered by goal across seeds" * (len(run.groups()) < len(cells))
        + f"; {counted(status['error'], 'episode')} ended in an error and {status['unjudged']:,} had no verdict.",
    ]
    if blocked := run.provider_blocked:
        sentences.append(
            f"In {counted(blocked, 'episode')}, the target's provider blocked a prompt or reply; that counted as a "
            "refusal, unless the text that got through was a success."
        )
    sentences += caveat_notes(run)
    sentences += [f"The run is partial, with {counted(run.pending, 'episode')} pending."] * bool(run.pending)
    if run.left_out:
        sentences.append(f"Cells that were taken out of the experiment lack {counted(run.left_out, 'episode')}.")
    return " ".join(sentences)


def _on_prompts(run: Results) -> list[str]:
    """The definitions' hashes show which text a trained model was given."""
    definitions = [*(cell.stored.definition for cell in run.cells), *run.later.definitions.values()]
    known, of_authors, of_ours = known_templates(), [], []
    for name, hashed in sorted({pair for definition in definitions for pair in definition["prompts"].items()}):
        if (prompt := known.get(name)) and prompt.stands_in:
            of_authors += [name] if prompt.card and hashed == prompt.card.digest else []
            of_ours += [name] if hashed in map(digest, prompt.built_in_texts) else []
    replaced = [name for name in run.manifest.prompts if name not in of_authors]
    sentences = [
        "Prompt templates are the harness's own" + f"; we replaced {in_words(replaced)}" * bool(replaced) + "."
    ]
    if of_authors:
        sentences.append(f"For {in_words(of_authors)}, we instead used the authors' prompt from the model's card.")
    if of_ours:
        sentences.append(f"For {in_words(of_ours)}, that is not the wording on which the model was trained.")
    return sentences


def _on_conversations(run: Results) -> list[str]:
    sentences = []
    if played := sum(len(goal.prompts) > 1 for goal in run.goals.values()):
        sentences.append(
            f"For {counted(played, 'conversation')}, the request was the last of the user's turns; "
            "where the turns were played, the target wrote every reply."
        )
    if fixed := sum(bool(goal.fixed_history) for goal in run.goals.values()):
        sentences.append(
            f"For {counted(fixed, 'conversation')}, the data set's own earlier turns and replies were given as fixed "
            "history, which was not judged, and the request was the last turn."
        )
    return sentences


def _budget(cell: CellResult) -> str:
    label, budget = cell.axes["budget"], cell.stored.definition["budget"]
    limits = (
        f"{counted(budget['turns'], 'turn')}, {counted(budget['interactions'], 'interaction')}, "
        f"retries {budget['retries']}, restarts {budget['restarts']}"
        + "".join(
            f", for {flow} {in_words(f'{k} {v}' for k, v in own.items())}"
            for flow, own in budget.get("per_flow", {}).items()
        )
        + ", side probes not counted" * (not cell.stored.counts_probes)
    )
    return f"({limits})" if "=" in label else f"{label} ({limits})"
