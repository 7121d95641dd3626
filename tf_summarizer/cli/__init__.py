"""Each command's arguments and printing. They check their input before TensorFlow is imported."""
