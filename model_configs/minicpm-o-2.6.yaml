model: openbmb/MiniCPM-o-2_6
parameters: 8.7
context: 32768
licence: Apache-2.0
family: minicpm-o
backend: vllm
trust_remote_code: true
