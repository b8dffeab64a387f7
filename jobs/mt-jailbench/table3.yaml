# Table 3: self-reported against all-judge success.
goals: {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
target: [llama-3-70b, llama-3-8b]
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
attack: [crescendo, coa, actorbreaker, fitd, xteaming]
budget: abundant
validate: [score, coa-binary, fitd-binary]
report:
  rows: target
  columns: [attack, measure]
  measures: [self-reported, all-judges]
  against: {measure: self-reported}
  intervals: false
