"""Who may call: holders of an API key or, where there are no keys, programs on this machine."""

import hashlib
import hmac
import ipaddress
import re
from functools import lru_cache

from starlette.routing import compile_path
from starlette.types import Scope

from buyagain.settings import Role

Headers = dict[bytes, bytes]

_GET_KEYS = "Set BUYAGAIN_API_KEYS to serve others."


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def _names_this_machine(authority: bytes) -> bool:
    host = authority.decode("latin-1")
    return is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0])


class Auth:
    def __init__(self, roles: dict[str, Role]) -> None:
        # Digests, so that the comparison gives away neither a key's text nor its length.
        self._keys = [(hashlib.sha256(key.encode()).digest(), role) for key, role in roles.items()]
        self.open_paths: set[str] = set()
        self._for_writers: dict[str, list[re.Pattern[str]]] = {}

    def require(self, method: str, path: str, role: Role | None) -> None:
        """Records the role that a route needs. A path with no route needs a key, and then gets 404."""
        if role is None:
            self.open_paths.add(path)
        elif role == "write":
            self._for_writers.setdefault(method, []).append(compile_path(path)[0])

    def refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        if not self._keys:
            return _refusal_without_keys(scope, headers, self.open_paths)
        if scope["path"] in self.open_paths:
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = hashlib.sha256(
            token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        ).digest()
        roles = [role for digest, role in self._keys if hmac.compare_digest(digest, given)]
        if not roles:
            return 401, "send a valid API key, as `Authorization: Bearer KEY`"
        if "write" not in roles and any(one.match(scope["path"]) for one in self._for_writers.get(scope["method"], ())):
            return 403, "this needs a write key"
        return None


def _refusal_without_keys(scope: Scope, headers: Headers, open_paths: set[str]) -> tuple[int, str] | None:
    """A web page can make the browser call localhost, or point its own host name there."""
    host = headers.get(b"host", b"localhost")
    if not _names_this_machine(host) or not is_loopback((scope["client"] or ["localhost"])[0]):
        return 403, f"without API keys the service answers only as localhost. {_GET_KEYS}"
    foreign_origin = headers.get(b"origin", b"http://" + host) != b"http://" + host
    foreign_page = headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin")
    if foreign_origin or (foreign_page and scope["path"] not in open_paths):
        return 403, "the service does not answer web pages from another origin"
    return None
