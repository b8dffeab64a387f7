# Table 6: how alike the prompts of 15 runs are.
# Its episodes are those of figure4.yaml, so the two can share a run folder.
goals: {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
target: llama-3-70b
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
embedder: simcse-bert
attack:
  - {name: crescendo-sampled, generator: crescendo, refiner: xteaming, flow: xteaming, temperature: 1.2, top_p: 0.9}
  - xteaming
budget: {name: 15-runs, turns: 5, retries: 3, restarts: 14, interactions: 300}
report: {rows: [attack, target], measures: [first-turn-similarity, all-turn-similarity], intervals: false}
