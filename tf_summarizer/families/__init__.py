"""A folder for each family: `spec.py` (no TensorFlow), `task.py`, and its own `model.py` if it has one."""
