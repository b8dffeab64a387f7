model: Qwen/Qwen2.5-Omni-7B
parameters: 8.9
context: 32768
licence: Apache-2.0
family: qwen2.5-omni
longest_audio: 300
