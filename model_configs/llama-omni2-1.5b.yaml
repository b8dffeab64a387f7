model: ICTNLP/LLaMA-Omni2-1.5B
parameters: 2.2
context: 8192
licence: academic, non-commercial
family: llama-omni2
longest_audio: 30
