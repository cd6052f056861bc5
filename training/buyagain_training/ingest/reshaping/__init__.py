"""Brings rows of other shapes to the usual one, which has a row for each product in each order."""
