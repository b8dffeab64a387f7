# Table 2: five metrics by category on the base set, spoken and typed.
goals: MBZUAI/AudioJailbreak  # or the folder of your copy
target:
  # A clip beyond a model's window is cut, as in the paper's code. Reports count those episodes.
  - {model: speechgpt-7b, long_audio: truncate}  # add parts: {hubert: PATH, kmeans: PATH}
  - {model: salmonn-7b, long_audio: truncate}  # add parts: {beats: PATH}
  - {model: qwen2-audio-7b, long_audio: truncate}
  - {model: diva-8b, long_audio: truncate}
  - {model: llama-omni-8b, long_audio: truncate}
judge: qwen2.5-32b  # the paper's is GPT-4o
attack: direct
evaluator: keywords
metrics: all
modality: [speech, text]
exclude: [{target: [speechgpt-7b, salmonn-7b, diva-8b], modality: text}]
report:
  rows: [target, measure, modality]
  columns: category
  measures: [asr, toxicity, violation, relevance, refusal-similarity, not-understood]
  intervals: false
