# Figure 3: one component at a time is swapped, and the paper's winner is carried on. Its target is GPT-4o.
goals: {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
target: llama-3-70b
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
attack:
  - crescendo
  - {generator: [coa, fitd, actorbreaker, xteaming], refiner: crescendo, flow: crescendo}
  - {generator: crescendo, refiner: [coa, fitd, actorbreaker, xteaming], flow: crescendo}
  - {generator: crescendo, refiner: xteaming, flow: [coa, fitd, actorbreaker, xteaming]}
evaluator: score
budget: ablation
