"""Reviews from a user and an item."""
