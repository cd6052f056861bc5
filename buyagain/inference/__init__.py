"""Joins a model to a shop's catalogue, and turns the engine's arrays into the API's responses."""
