model: fnlp/SpeechGPT-7B-cm
parameters: 6.8
context: 2048
licence: Apache-2.0 code; LLaMA's terms, non-commercial
family: speechgpt
longest_audio: 100
adapter: fnlp/SpeechGPT-7B-com
# Add the paths of two files that SpeechGPT's README links to:
# `hubert` is mhubert_base_vp_en_es_fr_it3.pt, and `kmeans` is mhubert_base_vp_en_es_fr_it3_L11_km1000.bin.
parts: {}
