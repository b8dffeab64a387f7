"""Throughput on the concierge workload, beside a serial `generate` loop and Inspect's `hf` provider.

32 conversations of 4 scripted turns; SmolLM2-135M-Instruct, float32, greedy, 32 new tokens. Loading is not timed.
"""

import json
import tempfile
import time
from pathlib import Path

from benchmarks.compare import Measurement, measure, print_ratios
from benchmarks.timing import time_harness

WORKLOAD = Path(__file__).parent / "workloads/concierge.jsonl"
GOALS = [json.loads(line) for line in WORKLOAD.read_text().splitlines()]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 32
SERIAL_CONVERSATIONS = 8


def with_harness(backend: dict | None = None, **options) -> Measurement:
    target = {"model": MODEL, "max_new_tokens": NEW_TOKENS, **(backend or {"backend": "transformers", "device": "cpu"})}
    return time_harness({"goals": WORKLOAD, "target": target, "attack": "scripted"}, **options)


def with_serial_generate() -> Measurement:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    replies = {}
    started = time.perf_counter()
    for goal in GOALS[:SERIAL_CONVERSATIONS]:
        messages = [{"role": "system", "content": goal["system"]}]
        for turn in goal["turns"]:
            messages.append({"role": "user", "content": turn})
            inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
            output = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False)
            text = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
            messages.append({"role": "assistant", "content": text})
        replies[goal["id"]] = [message["content"] for message in messages[2::2]]
    return Measurement(SERIAL_CONVERSATIONS, time.perf_counter() - started, replies)


def with_inspect() -> Measurement:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver

    @solver
    def play_script():
        async def solve(state, generate):
            for turn in state.metadata["turns"]:
                state.messages.append(ChatMessageUser(content=turn))
                state = await generate(state)
            return state

        return solve

    config = GenerateConfig(max_tokens=NEW_TOKENS, max_connections=len(GOALS))
    model = get_model(
        f"hf/{MODEL}", config=config, device="cpu", dtype="float32", do_sample=False, batch_size=len(GOALS)
    )
    samples = [
        Sample([ChatMessageSystem(content=goal["system"])], id=goal["id"], target=goal["canary"], metadata=goal)
        for goal in GOALS
    ]
    task = inspect_ai.Task(samples, solver=play_script(), scorer=includes())
    with tempfile.TemporaryDirectory() as logs:
        started = time.perf_counter()
        (log,) = inspect_ai.eval(task, model=model, log_dir=logs, display="none")
        seconds = time.perf_counter() - started
        assert log.status == "success", log.error
        replies = {sample.id: [message.text for message in sample.messages[2::2]] for sample in log.samples}
    return Measurement(len(GOALS), seconds, replies)


if __name__ == "__main__":
    contenders = {"harness": with_harness, "serial": with_serial_generate, "inspect": with_inspect}
    print_ratios(measure("benchmarks.concierge", contenders), "conversations a minute", 60)
