"""The backends of models that chat: vLLM, transformers and OpenAI-compatible servers."""
