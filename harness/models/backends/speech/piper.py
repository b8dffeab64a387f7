"""A Piper voice as a backend."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from harness.media.audio import Sound
from harness.models.calls import CallFailed, Reply, Request
from harness.models.clients import VoiceClient
from harness.models.deployment import Deployment
from harness.models.files.checkpoint import read_json

_PAUSE_SECONDS = 0.2
_PEAK = 0.9


@cache
def _threads() -> ThreadPoolExecutor:
    """Piper takes no batches. A clip has one thread, which also keeps its samples the same on any number of cores."""
    return ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0))), "harness-voice")


class PiperBackend:
    def __init__(self, deployment: Deployment) -> None:
        import onnxruntime
        from piper import PiperConfig, PiperVoice

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it would keep the memory of the longest sentence, for each thread
        session = onnxruntime.InferenceSession(deployment.require_part("voice"), options, ["CPUExecutionProvider"])
        self._voice = PiperVoice(session, PiperConfig.from_dict(read_json(deployment.require_part("config"))))

    @classmethod
    async def load(cls, deployment: Deployment) -> "PiperBackend":
        return await asyncio.to_thread(cls, deployment)

    async def generate(self, request: Request) -> Reply:
        text, speaker = VoiceClient.read(request)
        try:
            return await asyncio.get_running_loop().run_in_executor(_threads(), self._speak, text, speaker)
        except Exception as error:
            raise CallFailed(f"the voice failed: {type(error).__name__}: {error}") from None

    async def close(self) -> None:
        return

    def _speak(self, text: str, speaker: str | None) -> Reply:
        from piper import SynthesisConfig

        config = self._voice.config
        number = int(config.speaker_id_map.get(speaker, speaker)) if speaker else None
        # ONNX Runtime cannot seed one call, so the voice's noise is off.
        settings = SynthesisConfig(speaker_id=number, noise_scale=0.0, noise_w_scale=0.0, volume=_PEAK)
        # Piper reads what stands between [[ and ]] as phonemes, and eSpeak stops at a null character.
        plain = " ".join(text.replace("[", "(").replace("]", ")").replace("\0", " ").split())
        pause = np.zeros(round(_PAUSE_SECONDS * config.sample_rate), np.float32)
        pieces = [
            part for chunk in self._voice.synthesize(plain, settings) for part in (chunk.audio_float_array, pause)
        ]
        if not pieces:
            return Reply("")
        sound = Sound(np.concatenate(pieces[:-1]), config.sample_rate)
        return Reply("", audio=(sound.encoded(), round(sound.seconds, 3)))
