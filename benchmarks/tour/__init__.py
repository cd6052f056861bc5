"""Times every command and route, on four shops and both databases, each against a lower bound from the same run."""
