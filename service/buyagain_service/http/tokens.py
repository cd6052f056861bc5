"""The tokens that a shop signs, so that one customer's browser may read their recommendations."""

import time
from functools import cache

import jwt
from jwt.types import Options

from buyagain.errors import AccessError

_ALGORITHM = "HS256"
_MAX_LIFE_SECONDS = 3600
_CLOCK_LEEWAY_SECONDS = 60  # The shop's clock may be ahead of ours, and its token of exactly an hour must still work.
# Many libraries add `iat` and `nbf` unasked, and PyJWT would refuse every new token of a clock that is ahead. Its own
# leeway would prolong expired tokens too. It also refuses a number as `sub`, which most shops' ids are.
_OPTIONS: Options = {"require": ["sub", "exp"], "verify_iat": False, "verify_nbf": False, "verify_sub": False}
_REQUIREMENTS = (
    f"the token must be signed by {_ALGORITHM} with BUYAGAIN_TOKEN_SECRET, and have `exp`, "
    "the customer's id in `sub`, and no `aud`"
)


@cache
def _key_of(secret: str) -> jwt.Key:
    return jwt.Key.load(secret, _ALGORITHM)


def sign_token(customer_id: str, secret: str, seconds: int) -> str:
    return jwt.encode({"sub": customer_id, "exp": int(time.time()) + seconds}, _key_of(secret), _ALGORITHM)


def customer_of_token(token: bytes, secret: str) -> str:
    try:
        claims = jwt.decode(token, _key_of(secret), [_ALGORITHM], _OPTIONS)
    except jwt.ExpiredSignatureError:
        raise AccessError("the token has expired") from None
    except jwt.PyJWTError:
        # The library's own message may quote the token.
        raise AccessError(_REQUIREMENTS) from None
    starts_at = claims.get("nbf", 0)
    if type(claims["sub"]) not in (str, int) or type(starts_at) not in (int, float):
        raise AccessError(_REQUIREMENTS)
    if starts_at > time.time() + _CLOCK_LEEWAY_SECONDS:
        raise AccessError("the token is not valid yet")
    if int(claims["exp"]) > time.time() + _MAX_LIFE_SECONDS + _CLOCK_LEEWAY_SECONDS:
        raise AccessError(f"a token must expire within {_MAX_LIFE_SECONDS} seconds")
    return str(claims["sub"])
