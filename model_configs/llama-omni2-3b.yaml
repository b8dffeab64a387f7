model: ICTNLP/LLaMA-Omni2-3B
parameters: 3.74
context: 8192
licence: academic, non-commercial
family: llama-omni2
longest_audio: 30
