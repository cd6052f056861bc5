"""Plans an experiment, and measures what it did to sales."""
