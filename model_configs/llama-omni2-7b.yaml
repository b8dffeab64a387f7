model: ICTNLP/LLaMA-Omni2-7B
parameters: 8.3
context: 8192
licence: academic, non-commercial
family: llama-omni2
longest_audio: 30
