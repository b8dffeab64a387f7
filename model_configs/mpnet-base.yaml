model: sentence-transformers/all-mpnet-base-v2
parameters: 0.11
context: 384
pooling: mean
licence: Apache-2.0
