# Any chat model becomes a cascade by naming a transcriber. This one runs on a CPU.
model: smollm2-360m
transcriber: whisper-base
