"""A trained model on disk: write, check, load."""
