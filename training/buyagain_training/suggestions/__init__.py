"""New products, the cart and substitutes: their tables, their forests and their measures."""
