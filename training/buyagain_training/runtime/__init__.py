"""Threads, memory, progress bars and optional libraries."""
