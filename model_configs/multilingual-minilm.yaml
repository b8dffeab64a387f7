model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
parameters: 0.118
context: 128
pooling: mean
licence: Apache-2.0
