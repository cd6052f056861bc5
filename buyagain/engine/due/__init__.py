"""When a customer will order, and what they will buy by then."""
