"""Decides who may call the service: holders of an API key or, if no keys are set, programs on this machine."""

import hashlib
import hmac
import ipaddress
import re
from collections import defaultdict
from functools import lru_cache
from typing import get_args

from starlette.routing import compile_path
from starlette.types import Scope

from buyagain.settings import Role

Headers = dict[bytes, bytes]
Rejection = tuple[int, str]  # An HTTP status and a message.

_SET_KEYS_ADVICE = "Set BUYAGAIN_API_KEYS to serve others."
_PROXY_HEADERS = b"forwarded", b"x-forwarded-", b"via", b"x-real-ip"  # Each is the start of a header's name.


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def _is_loopback_host_header(header: bytes) -> bool:
    """The header looks like `name:port` or `[IPv6 address]:port`, and the port is optional."""
    authority = header.decode("latin-1")
    host = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
    return is_loopback(host)


class Auth:
    def __init__(self, roles: dict[str, Role]) -> None:
        # Keys are compared as digests, so that timing reveals neither a key's text nor its length.
        self._keys = [(hashlib.sha256(key.encode()).digest(), role) for key, role in roles.items()]
        self.public_paths: set[str] = set()
        self._open_to_all: set[tuple[str, str]] = set()
        self._routes: dict[str, list[tuple[re.Pattern[str], Role | None]]] = defaultdict(list)  # By method.

    def require(self, method: str, path: str, role: Role | None) -> None:
        """Records the role that a route needs, or None if it is public."""
        if role not in (None, *get_args(Role)):
            raise ValueError(f"{method} {path}: there is no role {role!r}")
        self._routes[method].append((compile_path(path)[0], role))
        if role is None and method == "GET":
            self.public_paths.add(path)

    def open_to_all(self, method: str, path: str) -> None:
        """Makes a fixed path public also where there are no keys: through a proxy, and to the pages of any site."""
        self.require(method, path, role=None)
        self._open_to_all |= {(method, path), ("HEAD" if method == "GET" else method, path)}

    def _role_for(self, method: str, path: str) -> Role | None:
        """That of the first route to match. A route that declares none needs a write key, unless it is a GET."""
        method = "GET" if method == "HEAD" else method
        declared = (role for pattern, role in self._routes.get(method, ()) if pattern.match(path))
        return next(declared, "read" if method == "GET" else "write")

    def check(self, scope: Scope, headers: Headers) -> Rejection | None:
        """Returns None if the request is allowed."""
        if not self._keys and (scope["method"], scope["path"]) not in self._open_to_all:
            return _check_local_request(scope, headers, self.public_paths)
        needed = self._role_for(scope["method"], scope["path"])
        if needed is None:
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        key = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        key_digest = hashlib.sha256(key).digest()
        roles = [role for digest, role in self._keys if hmac.compare_digest(digest, key_digest)]
        if not roles:
            return 401, "send a valid API key, as `Authorization: Bearer KEY`"
        if needed == "write" and "write" not in roles:
            return 403, "this needs a write key"
        return None


def _check_local_request(scope: Scope, headers: Headers, public_paths: set[str]) -> Rejection | None:
    """Without API keys, allows only requests from this machine that no other web site has caused and no proxy relays.

    The client's address alone is not enough. A web page can make the user's browser call localhost, or point its own
    host name at this machine (DNS rebinding).
    """
    host = headers.get(b"host", b"localhost")
    client_address = scope["client"][0] if scope["client"] else "localhost"
    if not _is_loopback_host_header(host) or not is_loopback(client_address):
        return 403, f"without API keys the service answers only as localhost. {_SET_KEYS_ADVICE}"
    # Before version 1.29.7 nginx adds no header unasked, but it speaks HTTP/1.0.
    if scope["http_version"] == "1.0" or any(name.startswith(_PROXY_HEADERS) for name in headers):
        return 403, f"without API keys the service answers neither a proxy nor HTTP/1.0. {_SET_KEYS_ADVICE}"
    own_origin = b"http://" + host
    cross_origin = headers.get(b"origin", own_origin) != own_origin
    from_other_site = headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin")
    # Another site may link to a public path, such as the console or the docs.
    if cross_origin or (from_other_site and scope["path"] not in public_paths):
        return 403, "the service does not answer web pages from another origin"
    return None
