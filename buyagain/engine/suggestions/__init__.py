"""Suggests new products to try (discovery), what to add to the cart next, and similar products.

Discovery and the cart work in two stages: `candidates.py` retrieves products from the item graph, and a forest ranks
them. A candidate is either a reorder, which the customer has bought before, or new to them.
"""
