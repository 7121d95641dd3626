"""Logging, safe writes, and importing TensorFlow."""
