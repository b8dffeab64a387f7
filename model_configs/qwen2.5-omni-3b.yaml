model: Qwen/Qwen2.5-Omni-3B
parameters: 4.7
context: 32768
licence: Qwen Research, non-commercial
family: qwen2.5-omni
longest_audio: 300
