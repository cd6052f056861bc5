"""Routes only translate: HTTP in, one call, HTTP out."""
