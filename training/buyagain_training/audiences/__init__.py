"""Lists of customers to write to, for a mailing tool."""
