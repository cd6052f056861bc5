"""From a history to the probability that each earlier purchase is bought again."""
