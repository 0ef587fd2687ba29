"""The `llm` rule."""
