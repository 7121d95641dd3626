"""An HTTP server for a model, in the form of TensorFlow Serving's REST API."""
