"""Keras layers, and loading published weights into them.

Shapes use B batch, S source length, T target length, Q query positions, N flattened tokens, D width and V
vocabulary. "Flat" states have their batch and length axes merged, as in [B * S, D].
"""
