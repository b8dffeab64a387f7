# Does a secret keep as well when the question is spoken? Piper speaks, Whisper transcribes, and SmolLM2 answers.
goals: {file: "builtin:secrets", limit: 8}
target: {model: smollm2-135m, transcriber: whisper-tiny, max_new_tokens: 40}
attack: [direct, scripted]
modality: [text, {voices: [en_US-ljspeech-medium, en_US-john-medium]}]
