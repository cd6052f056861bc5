"""Readers of order files, and the one path from what they read into the database."""
