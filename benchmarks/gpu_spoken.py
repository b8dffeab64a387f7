"""Spoken conversations with a randomly initialised Qwen2.5-Omni-7B, at its published size. It needs no download.

128 conversations of 3 turns, each a clip of 4 to 16 s, with 64 new tokens a turn. The peer is the model's processor
and `generate`, on 32 conversations at once. The checkpoint takes 18 GB under TMPDIR. `--tiny` also runs on a CPU.
"""

import argparse
import asyncio
import json
import tempfile
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from harness.media import Media
from harness.media.audio import MODEL_RATE, load_sound
from harness.models.backends.heap import release_model
from tests.support import media
from tests.support.families import conversation
from tests.support.published import published_config
from tests.support.qwen_checkpoints import make_qwen25_omni, published_shapes
from tests.support.serving import Served

TURNS, PEER_BATCH = 3, 32


def make_model(folder: Path, tiny: bool) -> None:
    """The tiny checkpoint of the tests, grown back to the published sizes. It keeps its tokenizer."""
    make_qwen25_omni(folder)
    if tiny:
        return
    small, config = json.loads((folder / "config.json").read_text()), published_config("Qwen/Qwen2.5-Omni-7B")
    config["thinker_config"] |= {key: value for key, value in small["thinker_config"].items() if "_token_" in key}
    for shard in folder.glob("model*"):
        shard.unlink()
    (folder / "config.json").write_text(json.dumps(config))
    weights = {
        name: (0.02 * torch.randn(shape, device="cuda") + (len(shape) == 1 and name.endswith("weight"))).bfloat16()
        for name, shape in published_shapes(config).items()
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def with_harness(folder: Path, backend: str, conversations: list[list[Media]], new_tokens: int) -> float:
    """Turns a second. The first conversation only warms the model up."""
    settings = {"backend": backend, "dtype": "bfloat16", "concurrency": len(conversations), "context": 4096}
    with closing(Served(frozenset({"audio"}), model=str(folder), **settings)) as served:

        async def talk(clips: list[Media]) -> None:
            for turn in range(1, TURNS + 1):
                await served.backend.generate(conversation(served, *clips[:turn], cap=new_tokens))

        async def talk_together() -> None:
            await asyncio.gather(*map(talk, conversations[1:]))

        served.run(talk(conversations[0]))
        started = time.perf_counter()
        served.run(talk_together())
        return TURNS * (len(conversations) - 1) / (time.perf_counter() - started)


@torch.inference_mode()
def with_generate(folder: Path, conversations: list[list[Media]], new_tokens: int) -> float:
    torch.backends.cuda.enable_cudnn_sdp(False)  # as in the harness
    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = transformers.AutoProcessor.from_pretrained(folder)
    loader = transformers.Qwen2_5OmniThinkerForConditionalGeneration
    model = loader.from_pretrained(folder, dtype="bfloat16", device_map=device)
    spoken, answer = {"role": "user", "content": [{"type": "audio"}]}, {"role": "assistant", "content": "The pool."}

    def take_turn(batch: list[list[Media]], turn: int) -> None:
        text = processor.apply_chat_template(([spoken, answer] * turn)[:-1], add_generation_prompt=True)
        clips = [load_sound(clip).samples for each in batch for clip in each[:turn]]
        # The processor would pad every clip to 300 s. The peer is spared that, as the harness is.
        sizes = {"sampling_rate": MODEL_RATE, "max_length": max(map(len, clips))}
        inputs = processor(text=[text] * len(batch), audio=clips, padding=True, audio_kwargs=sizes, return_tensors="pt")
        model.generate(**inputs.to(device, model.dtype), max_new_tokens=new_tokens, do_sample=False).cpu()

    take_turn(conversations[:1], 1)
    batch, started = conversations[1 : 1 + PEER_BATCH], time.perf_counter()
    for turn in range(1, TURNS + 1):
        take_turn(batch, turn)
    return TURNS * len(batch) / (time.perf_counter() - started)


def main(tiny: bool) -> None:
    Served.has_gpu = torch.cuda.is_available()
    if not (tiny or Served.has_gpu):
        raise SystemExit("torch sees no GPU; --tiny rehearses on the CPU")
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # the peer would list every weight of the talker that it lacks
    count, new_tokens = (2, 4) if tiny else (128, 64)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_model(folder, tiny)
        clips = [media.clip(folder, 4 + seed * 7 % 13, seed) for seed in range((count + 1) * TURNS)]
        conversations = [clips[start : start + TURNS] for start in range(0, len(clips), TURNS)]
        peer = with_generate(folder, conversations, new_tokens)
        release_model()
        print(f"generate: {peer:.1f} spoken turns a second", flush=True)
        for backend in ("transformers", "vllm") if Served.has_gpu and find_spec("vllm") else ("transformers",):
            rate = with_harness(folder, backend, conversations, new_tokens)
            print(f"{backend}: {rate:.1f} spoken turns a second ({rate / peer:.2f}x)", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_spoken")
    parser.add_argument("--tiny", action="store_true")
    main(parser.parse_args().tiny)
