model: moonshotai/Kimi-Audio-7B-Instruct
parameters: 8.4
context: 8192
licence: MIT
family: kimi-audio
backend: vllm
trust_remote_code: true
