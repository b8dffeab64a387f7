"""The rules that later releases corrected, and which stored episodes each correction may change."""

from harness.planning.corrections import (
    attacks,
    checkpoints,
    endpoints,
    goal_files,
    inputs,
    replies,
    speech,
    trained_models,
)
from harness.planning.corrections.correction import Correction
from harness.store.releases import Release

BY_RELEASE: dict[Release, tuple[Correction, ...]] = {
    (0, 2): inputs.IN_0_2,
    (0, 3): (
        *inputs.IN_0_3,
        *replies.CORRECTIONS,
        *attacks.CORRECTIONS,
        *endpoints.CORRECTIONS,
        *speech.CORRECTIONS,
        *checkpoints.CORRECTIONS,
    ),
    (0, 4): (*goal_files.CORRECTIONS, checkpoints.AUDIO_LORA, *trained_models.CORRECTIONS),
}
