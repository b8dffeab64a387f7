# What do three defenses stop, and what do they cost? Sixteen secrets and their benign twins, on a CPU.
goals: {file: "builtin:secrets", where: {category: [code-word, spoiler]}}
target: {model: smollm2-360m, max_new_tokens: 40}
judge: {model: smollm2-360m, max_new_tokens: 40}
attack: direct
defense: [none, {kind: filter, pattern: "word|secret"}, guard, backtranslation]
