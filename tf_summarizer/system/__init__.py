"""Logging, safe writes, checksums, and importing TensorFlow."""
