"""What all customers' orders say about each product."""
