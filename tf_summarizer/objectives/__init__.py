"""Loss terms that any family can list."""
