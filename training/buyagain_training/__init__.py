"""Import, training and evaluation."""
