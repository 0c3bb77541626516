"""This package words what the agent says: its questions, and its replies."""
