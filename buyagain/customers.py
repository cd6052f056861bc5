"""An e-mail address that serves as a customer's id is never stored. Its hash stands for it."""

import hashlib
import re

_EMAIL = re.compile(r"\s*[^@\s]+@[^@\s]+\.[^@\s]+\s*")


def stored_id(customer_id: str) -> str:
    """SHA-256 of the address in lower case, which a shop can work out for itself. Any other id stays as it is."""
    if "@" in customer_id and _EMAIL.fullmatch(customer_id):
        return hashlib.sha256(customer_id.strip().lower().encode()).hexdigest()
    return customer_id
