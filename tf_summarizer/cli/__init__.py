"""What the commands share: argument parsing, the MODEL argument and the demo."""
