"""What is particular to the Qwen audio and omni families."""

from collections import Counter

import pytest
import transformers

from harness.models.families import qwen
from tests.support.published import published_config
from tests.support.qwen_checkpoints import published_shapes

ENCODERS = {"qwen2.5-omni": qwen.Qwen25Omni, "qwen3-omni": qwen.Qwen3Omni, "qwen2-audio": qwen.Qwen2Audio}


def test_the_stated_config_gives_the_weights_that_a_published_thinker_has():
    """The figures are those of the weight index of AVoCaDO, a fine-tune that keeps only the 7B's thinker."""
    shapes = published_shapes(published_config("Qwen/Qwen2.5-Omni-7B"))
    parts = Counter(name.split(".")[1] for name in shapes)
    assert parts == {"visual": 518, "audio_tower": 489, "model": 338, "lm_head": 1}
    assert sum(shape.numel() for shape in shapes.values()) == 8_931_813_888


@pytest.mark.parametrize("name", ENCODERS)
def test_every_weight_is_loaded_from_its_published_name(family_settings, name):
    loader = getattr(transformers, ENCODERS[name].model_class)
    _, report = loader.from_pretrained(family_settings(name)["model"], output_loading_info=True)
    assert not report["missing_keys"]
    assert set(report["unexpected_keys"]) <= {"talker.codec_head.weight"}
