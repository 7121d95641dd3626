"""The one trainer. It knows no model and no family, only a `Loss` and the weights to train."""
