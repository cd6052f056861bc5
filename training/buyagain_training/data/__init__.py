"""The orders in memory, their splits, and the training matrices that are made from them."""
