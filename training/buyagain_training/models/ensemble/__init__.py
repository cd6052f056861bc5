"""The ensemble that only the `best` preset fits."""
