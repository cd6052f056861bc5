"""The kinds of input that an import takes."""
