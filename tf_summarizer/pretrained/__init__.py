"""What a run is built on: published models and random ones, described without TensorFlow."""
