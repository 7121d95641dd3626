"""Decoding. The search sees a model only through a step function."""
