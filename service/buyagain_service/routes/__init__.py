"""The routes. Each only turns a request into one call to a handler, and its result into a response."""
