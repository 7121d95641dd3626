"""Training a run: its settings, its directory, validation, tuning and the closing verdict."""
