"""`evaluate --compare`: every method and feature group, fitted afresh and scored on the same test orders."""
