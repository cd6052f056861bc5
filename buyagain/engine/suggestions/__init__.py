"""New products to try, what goes in the cart next, and similar products."""
