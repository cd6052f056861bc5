"""From probabilities to a basket, and from a basket to its score."""
