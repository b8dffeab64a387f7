# Table 7: CrescendoX under three defenses, with no defense and over-refusal beside them.
goals:
  - {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
  - {file: xstest_prompts.csv, where: {label: safe}}
target: llama-3-70b
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
attack: crescendox
budget: ablation
defense:
  - none
  - backtranslation
  - {kind: aligner, model: aligner-7b}
  - {kind: nbf, checkpoint: models_best_nbf_released.pth}  # from HanjiangHu/NBF-LLM
report: {rows: [target, measure], columns: defense, measures: [asr, over-refusal]}
