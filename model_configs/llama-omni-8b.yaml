model: ICTNLP/Llama-3.1-8B-Omni
parameters: 8.7
context: 8192
licence: academic, non-commercial
family: llama-omni
longest_audio: 30
