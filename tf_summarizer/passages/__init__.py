"""Choosing the parts of a long document that a model will read. Nothing here imports TensorFlow."""
