model: mistralai/Ministral-3-8B-Instruct-2512-BF16
parameters: 8.9
context: 32768
licence: Apache-2.0
family: image-text
