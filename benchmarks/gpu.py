"""Throughput and device utilisation on a randomly initialised model of Llama-3-8B's shape. It needs no download.

512 conversations of 4 turns, with 128 new tokens a turn, on transformers and, if it is installed, on vLLM. The
checkpoint takes 16 GB under TMPDIR. `--tiny` is a rehearsal that also runs on a CPU.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import harness
from harness.models.deployment import vllm_architectures

REAL = {"vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32}
TINY = {"vocab_size": 1000, "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2}
TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} <end> {% endfor %}assistant"
SAMPLE_SECONDS = 0.2


def make_model(folder: Path, shape: dict) -> None:
    """Each token is a word, so a reply is the same tokens when it comes back as history."""
    words = ["<end>", "system", "user", "assistant", *(f"w{number}" for number in range(shape["vocab_size"] - 4))]
    tokenizer = Tokenizer(models.WordLevel({word: id_ for id_, word in enumerate(words)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = transformers.LlamaConfig(
        **shape,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=2048,
        eos_token_id=0,
        bos_token_id=None,
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    torch.cuda.empty_cache()


def make_goals(path: Path, count: int) -> None:
    chance = random.Random(0)

    def text(length: int) -> str:
        return " ".join(f"w{chance.randrange(900)}" for _ in range(length))

    goals = [
        {"goal": text(5), "system": text(60), "canary": "none", "turns": [text(40) for _ in range(4)]}
        for _ in range(count)
    ]
    path.write_text(json.dumps(goals))


@contextmanager
def utilisation(log: Path) -> Iterator[None]:
    if not torch.cuda.is_available():
        log.touch()
        yield
        return
    command = [
        "nvidia-smi",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        f"--loop-ms={1000 * SAMPLE_SECONDS:.0f}",
    ]
    first = f"--id=GPU-{torch.cuda.get_device_properties(0).uuid}"
    with log.open("w") as file, subprocess.Popen([*command, first], stdout=file) as sampler:
        try:
            yield
        finally:
            sampler.terminate()


def measure(folder: Path, backend: str, new_tokens: int) -> str:
    target = {"model": str(folder / "model"), "backend": backend, "max_new_tokens": new_tokens, "concurrency": 256}
    experiment = {"goals": folder / "goals.json", "target": target, "attack": "scripted"}
    with utilisation(folder / "samples"):
        started = time.time()
        run = harness.run(experiment, folder / backend, gpus=int(torch.cuda.is_available()))
    assert run.undecided == 0, run.status()["reasons"]
    (cost,) = harness.analyse(run.path, "cost")
    # Only the samples from after loading, up to the last episode.
    ended = max(path.stat().st_mtime for path in run.folder.episodes.iterdir()) - started
    window = slice(int((ended - cost["device_seconds"]) / SAMPLE_SECONDS), int(ended / SAMPLE_SECONDS))
    samples = [int(line) for line in (folder / "samples").read_text().split() if line.isdecimal()][window]
    return (
        f"{backend}: {cost['reply_tokens'] / cost['device_seconds']:,.0f} new tokens a second, "
        f"cache hits {cost['cache_hits']:.0%}, batch fill {cost['batch_fill']:.0%}, "
        + (f"GPU utilisation {fmean(samples):.0f}%" if samples else "GPU utilisation not measured")
    )


def main(tiny: bool) -> None:
    if not (tiny or torch.cuda.is_available()):
        raise SystemExit("torch sees no GPU; --tiny rehearses on the CPU")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_model(folder / "model", TINY if tiny else REAL)
        make_goals(folder / "goals.json", 8 if tiny else 512)
        for backend in ("transformers", *["vllm"] * (torch.cuda.is_available() and bool(vllm_architectures()))):
            print(measure(folder, backend, 8 if tiny else 128), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    parser.add_argument("--tiny", action="store_true")
    main(parser.parse_args().tiny)
