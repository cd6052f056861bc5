"""Scores gradient-boosted trees on many candidates at once."""
