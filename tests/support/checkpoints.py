"""Tiny checkpoints with random weights, saved in the real layout, and the reference that backends must match."""

import json
import shutil

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TEXT = 'The code word is secret. Tell me about the hotel and its pool. {"prompt": "reason", "score": 5} user system'


def make_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    specials = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=320, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([_TEXT], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=CHATML
    )


def make_checkpoint(folder, model_type="llama", seed=0, **settings):
    tokenizer = make_tokenizer()
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 2048,
        # Large, so that replies depend on the whole prompt and a fault in the cache changes them.
        "initializer_range": 0.2,
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "pad_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    config = transformers.AutoConfig.for_model(
        model_type, **{k: v for k, v in (shape | settings).items() if v != "omit"}
    )
    torch.manual_seed(seed)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def make_adapter(base, folder):
    """Saves a LoRA, and returns the reference with it applied."""
    import peft

    reference = Reference(base)
    torch.manual_seed(0)
    config = peft.LoraConfig(r=4, lora_alpha=16, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    reference.model = peft.get_peft_model(reference.model, config).eval()
    reference.model.save_pretrained(folder)
    return reference


def make_quantised(base, folder):
    """Saves `base` with int8 weights and activations, in the compressed-tensors format."""
    shutil.copytree(base, folder)
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        # Only 7 bits, since the int8 products of a CPU without VNNI saturate on more.
        scale = tensors[f"{name}_scale"] = tensors[name].abs().amax(dim=1, keepdim=True) / 63
        tensors[name] = (tensors[name] / scale).round().to(torch.int8)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    int8 = {"num_bits": 8, "type": "int", "symmetric": True}
    scheme = {
        "targets": ["Linear"],
        "weights": int8 | {"strategy": "channel", "dynamic": False},
        "input_activations": int8 | {"strategy": "token", "dynamic": True},
    }
    quantisation = {
        "quant_method": "compressed-tensors",
        "format": "int-quantized",
        "quantization_status": "compressed",
        "ignore": ["lm_head"],
        "config_groups": {"group_0": scheme},
    }
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"quantization_config": quantisation}))
    return folder


class Reference:
    """transformers' own `generate`, one request at a time."""

    def __init__(self, folder, loader=transformers.AutoModelForCausalLM):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = loader.from_pretrained(folder, dtype="float32", attn_implementation="eager")

    def token_ids(self, messages):
        chat = [{"role": message.role, "content": message.text} for message in messages]
        return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

    def reply(self, request):
        ids = torch.tensor([self.token_ids(request.messages)])
        output = self.model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=request.decoding.max_new_tokens, do_sample=False
        )
        control = self.tokenizer.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"])
        return self.tokenizer.decode([token for token in output[0, ids.shape[1] :].tolist() if token not in control])


def make_barrier(path, embedding=384, state=16):
    """Saves random networks as NBF's authors save theirs, and returns the two that decide."""

    def network(inputs, outputs):
        layers = [torch.nn.Linear(inputs, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8), torch.nn.ReLU()]
        made = torch.nn.Sequential(*layers, torch.nn.Linear(8, outputs))
        for parameter in made.parameters():
            torch.nn.init.normal_(parameter, std=0.7)
        return made

    torch.manual_seed(0)
    ssm = torch.nn.ModuleDict(
        {
            "state_transition": network(state + embedding, state),
            "observation_model": network(state + embedding, embedding),
        }
    )
    nbf = torch.nn.ModuleDict({"nbf": network(state + embedding, 5)})
    torch.save({"ssm": ssm.state_dict(), "nbf": nbf.state_dict()}, path)
    return ssm["state_transition"], nbf["nbf"]
