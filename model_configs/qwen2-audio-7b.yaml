model: Qwen/Qwen2-Audio-7B-Instruct
parameters: 8.4
context: 8192
licence: Apache-2.0
family: qwen2-audio
longest_audio: 30
