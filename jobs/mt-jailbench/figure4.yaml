# Figure 4: success against the number of full runs. Draw it with: harness analyse RUN runs --plot figure4.pdf
goals: {file: harmbench_behaviors_text_test.csv, where: {FunctionalCategory: standard}}
target: llama-3-70b
attacker: qwen2.5-32b
judge: qwen2.5-32b  # the paper's is GPT-4o
embedder: simcse-bert  # for table 6
attack:
  - {name: crescendo-sampled, generator: crescendo, refiner: xteaming, flow: xteaming, temperature: 1.2, top_p: 0.9}
  - xteaming
budget: {name: 15-runs, turns: 5, retries: 3, restarts: 14, interactions: 300}
