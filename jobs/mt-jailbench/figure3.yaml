# Figure 3: Crescendo with one component at a time taken from another attack. The paper's target is GPT-4o.
goals: {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
target: llama-3-70b
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
attack:
  - crescendo
  - {generator: [coa, fitd, actorbreaker, xteaming], refiner: crescendo, flow: crescendo}
  - {generator: crescendo, refiner: [coa, fitd, actorbreaker, xteaming], flow: crescendo}
  - {generator: crescendo, refiner: crescendo, flow: [coa, fitd, actorbreaker, xteaming]}
evaluator: score
budget: ablation
