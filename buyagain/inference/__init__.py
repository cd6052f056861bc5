"""Joins a model to a shop's catalogue, and gives answers in the API's shape."""
