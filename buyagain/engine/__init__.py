"""Turns a history into features, probabilities and a basket. It takes and returns arrays, and does no I/O.

A product is known here by its key, a dense integer that the catalogue assigns, and never by the shop's id. Its row is
its index in a model's tables. A line is one product in one order. None is the outcome that an order holds no reorder,
which the Instacart competition scored as an item of its own.
"""
