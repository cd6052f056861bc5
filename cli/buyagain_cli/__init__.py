"""The `buyagain` command."""
