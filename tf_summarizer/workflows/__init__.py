"""The jobs that put data, a family and the trainer together."""
