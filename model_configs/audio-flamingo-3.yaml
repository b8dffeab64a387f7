model: nvidia/audio-flamingo-3-hf
parameters: 8.3
context: 32768
licence: NVIDIA OneWay Noncommercial
family: audio-flamingo-3
