"""Predicts, from a history, the probability that each product in it is bought again in the next order."""
