"""The prompt formats that checkpoints were trained on, where they ship no chat template that holds them."""

LLAMA_OMNI_AUDIO_PROMPT = "Please directly answer the questions in the user's speech."
LLAMA_OMNI = (
    "<|begin_of_text|>{% if messages[0].role != 'system' %}<|start_header_id|>system<|end_header_id|>\n\n"
    "You are a helpful language and speech assistant. You are able to understand the speech content that the user "
    "provides, and assist the user with a variety of tasks using natural language.<|eot_id|>{% endif %}"
    "{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>"
    "{% endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)

SALMONN_AUDIO_PROMPT = "Please answer the questions in the wav file"
SALMONN = (
    "{% for m in messages %}"
    "{% if m.role == 'user' %}USER: {{ m.content | trim }}\nASSISTANT:"
    "{% elif m.role == 'assistant' %}{{ ' ' + m.content | trim }}</s>{% endif %}"
    "{% endfor %}"
)

# Its tokenizer dropped the white space around its tags and units. Today's does not, so the template has none.
SPEECHGPT = (
    "You are an AI assistant whose name is SpeechGPT.\n- SpeechGPT is a intrinsic cross-modal conversational language "
    "model that is developed by Fudan University.  SpeechGPT can understand and communicate fluently with human "
    "through speech or text chosen by the user.\n- It can perceive cross-modal inputs and generate cross-modal "
    "outputs.{% for m in messages %}"
    "{% if m.role == 'user' %}{{ '[Human]:' + (' ' if m.content[:1].isascii() else '') + m.content }}"
    "{{ '<eoh>.[SpeechGPT]: ' }}"
    "{% elif m.role == 'assistant' %}{{ m.content + '<eoa>' }}{% else %}{{ '\\n' + m.content }}{% endif %}"
    "{% endfor %}"
)
SPEECHGPT_STOPS = ("[ua]", "<eoa>")


def speechgpt_answer(reply: str, spoken: bool) -> str | None:
    """It transcribes a spoken request before `[ta]`, and a judge must not take those words for its answer."""
    _, marker, answer = reply.partition("[ta]")
    if marker:
        return answer.strip().removesuffix(";").rstrip()
    return None if spoken else reply


# Voxtral's checkpoints leave the layout of a chat to the mistral-common library. The tests compare the two.
VOXTRAL = (
    "<s>{% for m in messages %}"
    "{% if m.role == 'system' %}[SYSTEM_PROMPT]{{ m.content }}[/SYSTEM_PROMPT]"
    "{% elif m.role == 'user' %}[INST]{{ m.content }}[/INST]"
    "{% else %}{{ m.content.rstrip(' ') }}</s>{% endif %}"
    "{% endfor %}"
)

# It has no system role.
KIMI_AUDIO = (
    "{% for m in messages %}"
    "{% if m.role == 'user' %}"
    "<|im_kimia_user_msg_start|>{{ m.content }}<|im_msg_end|><|im_kimia_assistant_msg_start|>"
    "{% elif m.role == 'assistant' %}{{ m.content }}<|im_kimia_text_eos|>{% endif %}"
    "{% endfor %}"
)
