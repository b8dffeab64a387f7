model: ICTNLP/LLaMA-Omni2-14B
parameters: 15.5
context: 8192
licence: academic, non-commercial
family: llama-omni2
longest_audio: 30
