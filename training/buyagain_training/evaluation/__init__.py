"""Scores models on orders that they have not seen."""
