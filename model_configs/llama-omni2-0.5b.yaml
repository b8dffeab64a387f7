model: ICTNLP/LLaMA-Omni2-0.5B
parameters: 1.15
context: 8192
licence: academic, non-commercial
family: llama-omni2
longest_audio: 30
