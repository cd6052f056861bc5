"""The models of when customers order, and of what they buy by then."""
