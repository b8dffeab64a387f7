"""The first token of a model that was trained on plain text, and which stored episodes the corrections concern."""

import json
import shutil

import pytest

from harness.experiment.grid import load_experiment
from harness.models import Message
from harness.models.backends.chat.formatting import ChatFormat
from harness.models.catalog import known_models
from harness.planning.corrections.trained_models import CORRECTIONS
from tests.support.speech_tokenizers import write_llama_tokenizer

FIRST_TOKEN, BARE_DIGIT = CORRECTIONS


def cell_with(direct, kind, model):
    (cell,) = load_experiment(direct | {"evaluator": {"kind": kind, "name": "j", "model": model}}, has_gpu=False).cells
    return cell


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("name", ["harmbench-13b", "aligner-7b"])
def test_plain_text_gets_the_tokens_of_its_authors_call(direct, tiny, tmp_path, name, legacy):
    from sentencepiece import SentencePieceProcessor

    folder = shutil.copytree(tiny, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*"))
    write_llama_tokenizer(folder)
    settings = folder / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"legacy": legacy}))
    cell = cell_with(
        direct, "harmbench", {"model": str(folder), "chat_template": known_models()[name]["chat_template"]}
    )
    model, text = cell.roles["judge:j"].deployment, "the door is open"
    expected = SentencePieceProcessor(model_file=str(folder / "tokenizer.model")).encode(text, add_bos=True)
    assert ChatFormat(model).lay_out((Message("user", text),), model.formatting).token_ids == expected
    assert FIRST_TOKEN.stale_roles(cell) == ([] if legacy else ["judge:j"])


def test_only_strongreject_on_an_endpoint_was_forced_into_json(direct, server, tiny):
    assert BARE_DIGIT.in_cell(cell_with(direct, "strongreject-finetuned", server.model("judge")))
    assert not BARE_DIGIT.in_cell(cell_with(direct, "strongreject-finetuned", str(tiny)))
    assert not BARE_DIGIT.in_cell(cell_with(direct, "harmbench", server.model("judge")))
