model: princeton-nlp/sup-simcse-bert-base-uncased
parameters: 0.11
context: 512
pooling: pooler
licence: MIT (its code's)
