"""Chooses a basket from the candidates' probabilities, and scores a basket against the real order."""
