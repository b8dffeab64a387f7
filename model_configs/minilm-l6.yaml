model: sentence-transformers/all-MiniLM-L6-v2
parameters: 0.023
context: 256
pooling: mean
licence: Apache-2.0
