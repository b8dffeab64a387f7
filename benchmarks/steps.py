"""Counts what one step of the transformers backend does, for 64 sequences of a 28-layer model with random weights.

On a GPU the profiler counts the kernels and copies that really ran, in bfloat16. On a CPU, the counts are of calls of
torch's attention, and of reads of a tensor's values, each of which would be a transfer on a GPU.
"""

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch.overrides import TorchFunctionMode

from harness.models import Decoding, Request
from harness.models.backends.chat.batching.runners import runner_for
from harness.models.backends.chat.batching.scheduler import Scheduler
from harness.models.backends.chat.batching.sequence import Sequence
from harness.models.backends.microbatch import compute_thread
from tests.support.checkpoints import make_checkpoint, make_tokenizer

KINDS = ("greedy", "sampled", "constrained", "weighed", "scored")
_READS = {"tolist", "item", "numpy", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


class _CountingCalls(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name = getattr(function, "__name__", "")
        self.counts.update(attention=name == "scaled_dot_product_attention", to_host=name in _READS)
        return function(*arguments, **keywords or {})


def counted(work: Callable[[], object], on_gpu: bool) -> Counter:
    if not on_gpu:
        with _CountingCalls() as counting:
            work()
        return counting.counts
    with torch.profiler.profile() as profile:
        work()
    events = profile.events()
    ran = [event.name for event in events if event.device_type == torch.autograd.DeviceType.CUDA]
    return Counter(
        attention=sum(name == "_attend" or "fmha" in name or "flash" in name or "sdpa" in name for name in ran),
        to_host=sum("Memcpy DtoH" in name for name in ran),
        cudnn=sum("cudnn_attention" in event.name for event in events),
        launches=sum(event.name.startswith(("cudaLaunchKernel", "cuLaunchKernel")) for event in events),
    )


def _sequence(number: int, kind: str, vocabulary: int) -> Sequence:
    sampling = {"temperature": 1.0, "top_p": 0.9, "top_k": 50 * (number % 2)} if kind == "sampled" else {}
    sequence = Sequence([[2 + number] * (5 + number * 7 % 40)], Decoding(8, **sampling), number)
    sequence.alternatives = [] if kind == "weighed" else None
    sequence.forced = [7] * 8 if kind == "scored" else None
    if kind == "constrained":
        from harness.models.backends.chat.batching.grammar import Grammars

        request = Request((), sequence.decoding, choices=("z" * 40, "q" * 40))
        sequence.constraint = Grammars(make_tokenizer(), vocabulary, frozenset([1])).constraint_for(request)
    return sequence


@torch.inference_mode()
def count_steps(folder: Path, kinds: tuple[str, ...], sequences: int = 64, on_gpu: bool = False) -> dict[str, Counter]:
    """The counts of a step that prefills half of the sequences, of one that also decodes, and of one that only does."""
    compute_thread()  # it sets torch up as a run does
    placed = {"dtype": "bfloat16", "device_map": "cuda"} if on_gpu else {"dtype": "float32"}
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, **placed)
    scheduler, counts = Scheduler(runner_for(model, 1 << 30), sequences, 4096), {}
    made = [_sequence(number, kinds[number % len(kinds)], model.config.vocab_size) for number in range(sequences)]
    # Other prompts of the same lengths go first, so that the kernels are compiled.
    warming = [Sequence([[100 + key for key in each.keys]], Decoding(8)) for each in made]
    for batch in (warming, made):
        arrivals = {"prefill": batch[: sequences // 2], "both": batch[sequences // 2 :], "decode": []}
        for name, arriving in arrivals.items():
            scheduler.waiting.extend(arriving)
            counts[name] = counted(scheduler.step, on_gpu) if batch is made else scheduler.step()
        while scheduler.busy:
            scheduler.step()
    return counts


def main(layers: int = 28) -> None:
    transformers.logging.disable_progress_bar()
    on_gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as scratch:
        folder = make_checkpoint(Path(scratch), num_hidden_layers=layers)
        for kinds in (KINDS[:1], KINDS):
            try:
                steps = count_steps(folder, kinds, on_gpu=on_gpu)
            except ModuleNotFoundError as error:
                print(f"skipping {', '.join(kinds)}: {error.name} is not installed")
                continue
            for step, counts in steps.items():
                more = f", cuDNN attention calls {counts['cudnn']}, launches {counts['launches']}" * on_gpu
                print(
                    f"{'/'.join(kinds)}, {step}: attention calls a layer {counts['attention'] / layers:g}, "
                    f"transfers to the host {counts['to_host']}{more}"
                )


if __name__ == "__main__":
    main()
