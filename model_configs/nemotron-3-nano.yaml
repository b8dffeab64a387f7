model: nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
parameters: 31.6
context: 32768
licence: NVIDIA Nemotron Open Model
# It reasons first, and a reply that is cut off there is unjudged.
max_new_tokens: 8192
