"""Writes, checks and loads bundles. A bundle is a folder that holds one trained model."""
