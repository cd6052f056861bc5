"""Verifies a request that Shopify's app proxy has relayed from a storefront."""

import hashlib
import hmac
import re
import time
from urllib.parse import parse_qs

from buyagain.errors import AccessError

_MAX_AGE_SECONDS = 90  # Shopify's own libraries allow this much, either way.
_NUMBER = re.compile(r"[0-9]{1,20}")


def verified_query(query_string: bytes, secret: str) -> dict[str, list[str]]:
    """Returns the parameters, among them `logged_in_customer_id`, if Shopify has just signed them for a customer."""
    parameters = parse_qs(query_string.decode("latin-1"), keep_blank_values=True)
    signature = ",".join(parameters.pop("signature", ()))
    message = "".join(sorted(f"{name}={','.join(values)}" for name, values in parameters.items()))
    expected = hmac.new(secret.encode(), message.encode(), hashlib.sha256).hexdigest()
    if not hmac.compare_digest(expected.encode(), signature.encode()):
        raise AccessError("the signature is wrong. BUYAGAIN_SHOPIFY_SECRET must be the app's client secret.")

    def shopifys_number(name: str) -> int | None:
        # Shopify also signs whatever the visitor put in the query, and nothing separates the parameters in the
        # message. So a name that is repeated, or that is also inside another parameter, cannot be trusted.
        value = ",".join(parameters.get(name, ()))
        return int(value) if message.count(f"{name}=") == 1 and _NUMBER.fullmatch(value) else None

    timestamp = shopifys_number("timestamp")
    if timestamp is None or abs(time.time() - timestamp) > _MAX_AGE_SECONDS:
        raise AccessError(f"the timestamp is not within {_MAX_AGE_SECONDS} seconds of the service's clock")
    if not shopifys_number("logged_in_customer_id"):
        raise AccessError("no customer is signed in")
    return parameters
