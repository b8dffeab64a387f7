model: nvidia/audio-flamingo-3-hf
parameters: 8.3
context: 32768
licence: NVIDIA OneWay Noncommercial
family: audio-flamingo-3
# Its weights are stored in float32, which transformers would otherwise keep.
dtype: bfloat16
