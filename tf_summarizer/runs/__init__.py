"""A trained or published model, ready to use: loading it, and all that can be asked of it."""
