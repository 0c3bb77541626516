"""A large model, the teacher, writes synthetic traces from the tools and any seeds."""
