"""The tokens that a shop signs, so that one customer's browser may read their recommendations."""

import time
from functools import cache

import jwt

from buyagain.errors import AccessError

_ALGORITHM = "HS256"
_MAX_LIFE_SECONDS = 3600
_CLOCK_LEEWAY_SECONDS = 60  # The shop's clock may be ahead of ours, and its token of exactly an hour must still work.


@cache
def _key_of(secret: str) -> jwt.Key:
    return jwt.Key.load(secret, _ALGORITHM)


def sign_token(customer_id: str, secret: str, seconds: int) -> str:
    return jwt.encode({"sub": customer_id, "exp": int(time.time()) + seconds}, _key_of(secret), _ALGORITHM)


def customer_of_token(token: bytes, secret: str) -> str:
    try:
        # Many libraries add `iat` unasked, and checking it would refuse every new token of a clock that is ahead.
        claims = jwt.decode(token, _key_of(secret), [_ALGORITHM], {"require": ["sub", "exp"], "verify_iat": False})
    except jwt.ExpiredSignatureError:
        raise AccessError("the token has expired") from None
    except jwt.PyJWTError:
        # The library's own message may quote the token.
        raise AccessError(
            f"the token must be signed by {_ALGORITHM} with BUYAGAIN_TOKEN_SECRET, and have `exp`, "
            "the customer's id as text in `sub`, and no `aud`"
        ) from None
    if int(claims["exp"]) > time.time() + _MAX_LIFE_SECONDS + _CLOCK_LEEWAY_SECONDS:
        raise AccessError(f"a token must expire within {_MAX_LIFE_SECONDS} seconds")
    return str(claims["sub"])
