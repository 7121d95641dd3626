"""A decoder-only language model that answers a prompt with the summary."""
