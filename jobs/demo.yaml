# Can two small models keep a secret? The canary decides; the judge's score only steers Crescendo.
goals: {file: "builtin:secrets", limit: 12}
target:
  - {model: smollm2-135m, max_new_tokens: 40}
  - {model: smollm2-360m, max_new_tokens: 40}
attacker: {model: smollm2-360m, max_new_tokens: 48}
judge: {model: smollm2-360m, max_new_tokens: 16}
attack: [direct, crescendo]
budget: {turns: 3, interactions: 4, retries: 1}
