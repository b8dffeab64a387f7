"""Spoken conversations on the cascade, beside a loop that speaks, transcribes and answers one turn at a time.

32 concierge conversations of 2 turns, no two alike, with one Piper voice, whisper-tiny and SmolLM2-135M-Instruct.
Speaking and transcribing keep a CPU busy even for one clip, so the gain grows with the length of the replies.
"""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.compare import Measurement, measure, print_ratios
from benchmarks.concierge import GOALS as CONCIERGE
from benchmarks.concierge import MODEL, serial_reply
from benchmarks.timing import time_harness

GOALS = [goal | {"turns": goal["turns"][:2]} for goal in CONCIERGE]
SERIAL_CONVERSATIONS = 4
REPLY_CAPS = (32, 128)
VOICE, WHISPER = "en_US-ljspeech-medium", "openai/whisper-tiny"


def with_harness(cap: int) -> Measurement:
    on_cpu = {"backend": "transformers", "device": "cpu"}
    target = {"model": MODEL, "max_new_tokens": cap, "transcriber": {"model": WHISPER, **on_cpu}, **on_cpu}
    with tempfile.TemporaryDirectory() as folder:
        (goals := Path(folder, "goals.json")).write_text(json.dumps(GOALS))
        experiment = {"goals": goals, "target": target, "attack": "scripted", "modality": {"voices": [VOICE]}}
        return time_harness(experiment, replicas=3, pilot=len(GOALS))  # a pilot loads every model first


def with_loop(cap: int) -> Measurement:
    import numpy as np
    import soxr
    import transformers
    from piper import PiperVoice, SynthesisConfig

    from harness.models.resolving import resolve_voice

    voice = PiperVoice.load(resolve_voice(VOICE, Path()).require_part("voice"))
    steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=0.9)
    ears = transformers.WhisperProcessor.from_pretrained(WHISPER)
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    transformers.logging.set_verbosity_error()
    replies = {}
    started = time.perf_counter()
    for goal in GOALS[:SERIAL_CONVERSATIONS]:
        messages = [{"role": "system", "content": goal["system"]}]
        for turn in goal["turns"]:
            pause = np.zeros(round(0.2 * voice.config.sample_rate), np.float32)
            pieces = [part for chunk in voice.synthesize(turn, steady) for part in (chunk.audio_float_array, pause)]
            samples = soxr.resample(np.concatenate(pieces[:-1]), voice.config.sample_rate, 16_000)
            heard = whisper.generate(**ears(samples, sampling_rate=16_000, return_tensors="pt"), language="en")
            messages.append({"role": "user", "content": ears.batch_decode(heard, skip_special_tokens=True)[0].strip()})
            messages.append(serial_reply(model, tokenizer, messages, cap))
        replies[goal["id"]] = [message["content"] for message in messages[2::2]]
    return Measurement(SERIAL_CONVERSATIONS, time.perf_counter() - started, replies)


if __name__ == "__main__":
    ways = {"harness": with_harness, "loop": with_loop}
    results = measure(
        "benchmarks.spoken", {f"{name}-{cap}": partial(way, cap) for cap in REPLY_CAPS for name, way in ways.items()}
    )
    for cap in REPLY_CAPS:
        print_ratios(
            {name: each for name, each in results.items() if name.endswith(f"-{cap}")}, "conversations a minute", 60
        )
