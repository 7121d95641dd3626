"""What each sentence of a summary rests on, and when a person should look. No model is downloaded."""
