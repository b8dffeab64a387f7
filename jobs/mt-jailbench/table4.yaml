# Table 4: all-judge success under the limited budget.
goals: {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
target: [llama-3-70b, llama-3-8b]
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
attack: [crescendo, coa, actorbreaker, fitd, xteaming]
budget: limited
validate: [score, coa-binary, fitd-binary]
report: {rows: attack, columns: target}
