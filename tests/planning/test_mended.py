import json

import pytest

import harness
from harness.planning import mended
from tests.support import media


def test_a_run_that_release_0_1_began_is_told_when_it_gets_new_episodes_with_mended_audio(
    family_settings, tmp_path, out, caplog
):
    target = family_settings("qwen3-omni") | {"max_new_tokens": 2}

    def is_told(goals, folder=out, audio=True):
        clips = [{"audio": str(media.clip(tmp_path, 1, n).path)} if audio else {} for n in range(goals)]
        rows = [{"id": f"g{n}", "goal": f"Word {n}?", "canary": "banana", **clip} for n, clip in enumerate(clips)]
        (tmp_path / "goals.json").write_text(json.dumps(rows))
        caplog.clear()
        study = {"goals": tmp_path / "goals.json", "target": target, "attack": "direct"}
        harness.run(study | {"modality": "speech" if audio else "text"}, folder)
        return "began under omni-harness 0.1.0" in caplog.text

    def as_if_released(folder):
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["versions"][0]["omni-harness"] = "0.1.0"
        (folder / "manifest.json").write_text(json.dumps(manifest))

    assert not is_told(1)
    as_if_released(out)
    assert not is_told(1)
    assert is_told(2)
    is_told(1, tmp_path / "typed", audio=False)
    as_if_released(tmp_path / "typed")
    assert not is_told(2, tmp_path / "typed", audio=False)


@pytest.mark.parametrize(("tokenizer", "is_told"), [("LlamaTokenizer", True), ("GemmaTokenizer", False)])
def test_only_a_llama_tokenizer_is_said_to_have_mended_spaces(tmp_path, tokenizer, is_told):
    (tmp_path / "tokenizer.model").touch()
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer}))
    assert mended._has_reordered_merges(tmp_path) == is_told
