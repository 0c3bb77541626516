"""This adapter speaks OpenAI's Chat Completions protocol for the core."""
