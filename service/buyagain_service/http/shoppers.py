"""Lets a shopper's browser read their own recommendations and nothing else, by token or by Shopify's app proxy."""

import re
from urllib.parse import parse_qs, quote, unquote_to_bytes, urlencode

from starlette.routing import compile_path
from starlette.types import Scope

from buyagain.errors import AccessError
from buyagain.ids import stored_id
from buyagain.schemas import BasketQuery, CartQuery, DueQuery
from buyagain.settings import Settings
from buyagain_service.http.app_proxy import verified_query
from buyagain_service.http.auth import Headers, Rejection
from buyagain_service.http.tokens import customer_of_token

HeaderList = list[tuple[bytes, bytes]]

_APP_PROXY_PREFIX = "/shopify/"
_TOKEN = re.compile(rb"(?i:bearer) +(e[wy][\w-]+\.[\w-]*\.[\w-]*)")  # A JSON object in base64 starts with ew or ey.
# Any other parameter needs a key. With `at` or `explain` a caller could work out what each past order held.
_ALLOWED_PARAMETERS = {
    *("limit", "top", "exclude", "category", "only"),
    *("none", "include_new", "substitutes", "checkout", "within"),
}
_API_PARAMETERS = {name for query in (BasketQuery, CartQuery, DueQuery) for name in query.model_fields}
_PREFLIGHT_HEADERS = [
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"authorization, content-type"),
    (b"access-control-max-age", b"7200"),
]
_ONLY_OWN_RECOMMENDATIONS = 403, "a shopper may read only their own recommendations"


class Shoppers:
    def __init__(self, settings: Settings) -> None:
        self._token_secret = settings.token_secret or ""
        self._shopify_secret = settings.shopify_secret or ""
        self._origins = {origin.encode() for origin in settings.origins()}
        self._routes: list[tuple[str, re.Pattern[str]]] = []

    def allow(self, method: str, path: str) -> None:
        """Opens a route to the customer whom its `{user_id:id}` names."""
        self._routes.append((method, compile_path(path)[0]))

    def is_shopper(self, scope: Scope, headers: Headers) -> bool:
        """Whether the request claims to be a shopper's. If so, `admit` alone decides on it, also on this machine."""
        return self._is_proxied(scope) or self._token_in(headers) is not None

    def admit(self, scope: Scope, headers: Headers) -> Rejection | None:
        """Returns None if the request is allowed. One from the app proxy has then been pointed at the usual route."""
        try:
            if self._is_proxied(scope):
                customer_id = _redirect_proxied(scope, self._shopify_secret)
            elif self._is_from_allowed_origin(headers):
                customer_id = customer_of_token(self._token_in(headers) or b"", self._token_secret)
            else:
                return 403, "this origin is not in BUYAGAIN_ALLOWED_ORIGINS"
        except AccessError as error:
            return 401, str(error)
        requested_id = self._customer_in(scope["method"], scope["path"])
        if requested_id is None or not _is_same_customer(requested_id, customer_id):
            return _ONLY_OWN_RECOMMENDATIONS
        if parse_qs(scope["query_string"].decode("latin-1"), keep_blank_values=True).keys() - _ALLOWED_PARAMETERS:
            return 403, f"a shopper may give only these parameters: {', '.join(sorted(_ALLOWED_PARAMETERS))}"
        return None

    def is_preflight(self, scope: Scope, headers: Headers) -> bool:
        """Whether a browser is asking if a page of an allowed origin may call a shopper's route."""
        if scope["method"] != "OPTIONS" or not self._token_secret or headers.get(b"origin") not in self._origins:
            return False
        method = headers.get(b"access-control-request-method", b"").decode("latin-1")
        return self._customer_in(method, scope["path"]) is not None

    def cors_headers(self, scope: Scope, headers: Headers) -> HeaderList:
        """A page may read the answer to a token, also a refusal, so that it can renew it. A key gets no such leave."""
        origin = headers.get(b"origin")
        if origin is None or origin not in self._origins:
            return []
        readable = [(b"access-control-allow-origin", origin), (b"vary", b"origin")]
        if self.is_preflight(scope, headers):
            return readable + _PREFLIGHT_HEADERS
        return readable if self._token_in(headers) else []

    def _is_proxied(self, scope: Scope) -> bool:
        return bool(self._shopify_secret and scope["path"].startswith(_APP_PROXY_PREFIX))

    def _token_in(self, headers: Headers) -> bytes | None:
        match = self._token_secret and _TOKEN.fullmatch(headers.get(b"authorization", b""))
        return match[1] if match else None

    def _is_from_allowed_origin(self, headers: Headers) -> bool:
        """An app sends no origin. Behind a proxy, only the browser knows that the page's origin is the service's."""
        origin = headers.get(b"origin")
        return origin is None or origin in self._origins or headers.get(b"sec-fetch-site") == b"same-origin"

    def _customer_in(self, method: str, path: str) -> bytes | None:
        """Returns the decoded customer id in the path, or None if this is no route for shoppers."""
        for allowed_method, pattern in self._routes:
            if method == allowed_method and (match := pattern.match(path)):
                return unquote_to_bytes(match["user_id"])
        return None


def _is_same_customer(requested_id: bytes, customer_id: str) -> bool:
    """An e-mail address is the same in capitals, and as its hash."""
    try:
        return stored_id(requested_id.decode()) == stored_id(customer_id)
    except UnicodeError:
        return False


def _redirect_proxied(scope: Scope, secret: str) -> str:
    """Turns /shopify/next-basket into /users/ID/next-basket for the signed-in customer, and returns their id."""
    parameters = verified_query(scope["query_string"], secret)
    customer_id = f"shopify:{parameters['logged_in_customer_id'][0]}"
    scope["path"] = f"/users/{quote(customer_id)}/{scope['path'].removeprefix(_APP_PROXY_PREFIX)}"
    # Shopify adds parameters of its own, and says that it may add more.
    own_parameters = {name: values for name, values in parameters.items() if name in _API_PARAMETERS}
    scope["query_string"] = urlencode(own_parameters, doseq=True).encode()
    return customer_id
