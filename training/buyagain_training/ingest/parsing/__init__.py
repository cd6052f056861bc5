"""Turns text into ids, amounts and times."""
