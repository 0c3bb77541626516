"""An OpenAI-compatible server. It needs the `serve` extra."""
