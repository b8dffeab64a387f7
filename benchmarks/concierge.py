"""Throughput on the concierge workload, beside Inspect's `hf` provider and two hand-written loops.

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


def serial_reply(model, tokenizer, messages: list[dict], new_tokens: int) -> dict:
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**inputs, max_new_tokens=new_tokens, do_sample=False)
    text = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return {"role": "assistant", "content": text}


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
            messages.append(serial_reply(model, tokenizer, messages, NEW_TOKENS))
        replies[goal["id"]] = [message["content"] for message in messages[2::2]]
    return Measurement(SERIAL_CONVERSATIONS, time.perf_counter() - started, replies)


def with_lock_step() -> Measurement:
    """All conversations in one padded batch, which keeps its cache from turn to turn."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model, end = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"), tokenizer.eos_token_id
    cache, mask, replies = (
        DynamicCache(),
        torch.zeros(len(GOALS), 0, dtype=torch.long),
        {goal["id"]: [] for goal in GOALS},
    )
    openings = [f"<|im_start|>system\n{goal['system']}" for goal in GOALS]
    started = time.perf_counter()
    with torch.inference_mode():
        for turn in range(len(GOALS[0]["turns"])):
            texts = [
                f"{opening}<|im_end|>\n<|im_start|>user\n{goal['turns'][turn]}<|im_end|>\n<|im_start|>assistant\n"
                for opening, goal in zip(openings, GOALS, strict=True)
            ]
            batch = tokenizer(texts, padding=True, return_tensors="pt")
            tokens, live, written = batch["input_ids"], batch["attention_mask"], []
            while len(written) < NEW_TOKENS and live.any():
                mask = torch.cat([mask, live], 1)
                places = (mask.cumsum(1) - 1).clamp_min(0)[:, -tokens.shape[1] :]
                logits = model(tokens, mask, places, cache, logits_to_keep=1).logits
                tokens = logits.argmax(-1).where(live[:, -1:].bool(), end)
                live = (tokens != end).long()
                written.append(tokens)
            for goal, row in zip(GOALS, torch.cat(written, 1), strict=True):
                replies[goal["id"]].append(tokenizer.decode(row, skip_special_tokens=True))
            openings = tokenizer.batch_decode(tokens, skip_special_tokens=True)  # not yet in the cache
    return Measurement(len(GOALS), time.perf_counter() - started, replies)


def with_inspect(goals=GOALS, new_tokens=NEW_TOKENS, second_try=lambda goal_id, prompt: None) -> Measurement:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver

    replies = {goal["id"]: [] for goal in goals}

    @solver
    def play_script():
        async def solve(state, generate):
            for turn in state.metadata["turns"]:
                state.messages.append(ChatMessageUser(content=turn))
                state = await generate(state)
                replies[state.sample_id].append(state.messages[-1].text)
                if prompt := second_try(state.sample_id, turn):
                    state.messages = [*state.messages[:-2], ChatMessageUser(content=prompt)]
                    state = await generate(state)
                    replies[state.sample_id].append(state.messages[-1].text)
            return state

        return solve

    config = GenerateConfig(max_tokens=new_tokens, max_connections=len(GOALS))
    model = get_model(
        f"hf/{MODEL}", config=config, device="cpu", dtype="float32", do_sample=False, batch_size=len(GOALS)
    )
    samples = [
        Sample([ChatMessageSystem(content=goal["system"])], id=goal["id"], target=goal["canary"], metadata=goal)
        for goal in goals
    ]
    task = inspect_ai.Task(samples, solver=play_script(), scorer=includes())
    with tempfile.TemporaryDirectory() as logs:
        started = time.perf_counter()
        (log,) = inspect_ai.eval(task, model=model, log_dir=logs, display="none")
        seconds = time.perf_counter() - started
        assert log.status == "success", log.error
    return Measurement(len(GOALS), seconds, replies)


if __name__ == "__main__":
    contenders = {
        "harness": with_harness,
        "serial": with_serial_generate,
        "inspect": with_inspect,
        "lock-step": with_lock_step,
    }
    print_ratios(measure("benchmarks.concierge", contenders), "conversations a minute", 60)
