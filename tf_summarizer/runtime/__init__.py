"""The machine: devices, precision, placement, start-up, safe writes and logging."""
