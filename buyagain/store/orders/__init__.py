"""A customer's orders, worked out from every version that exports and the API have given."""
