"""Tasks that run in the background of each worker."""
