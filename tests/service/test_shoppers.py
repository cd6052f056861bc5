"""What a shopper's browser may read, with a token or through Shopify's app proxy."""

import time
from urllib.parse import quote

import pytest

from buyagain.errors import AccessError, InputError
from buyagain.ids import stored_id
from buyagain.settings import DemoSettings, Settings, read_settings
from buyagain_service.http.app_proxy import verified_query
from tests.support.processes import Service, eventually
from tests.support.storefronts import READ_KEY, SHOPIFY_SECRET, TOKEN_SECRET, proxied_query, token

ORIGIN = "https://shop.example"
CART = {"items": [{"product_id": "9"}]}
OWN_ROUTES = {"get /next-basket", "get /discover", "get /due", "post /cart/next"}
RELAYED = {"Host": "buyagain.example", "X-Forwarded-For": "203.0.113.9"}


def bearer(text):
    return {"Authorization": f"Bearer {text}"}


def ids(response):
    return [item["product_id"] for item in response.raise_for_status().json()["items"]]


def preflight(http, path, method="GET", origin=ORIGIN):
    return http.options(path, headers={"Origin": origin, "Access-Control-Request-Method": method})


@pytest.fixture
def http(storefront):
    return storefront.service.http


@pytest.fixture(scope="module")
def keyless(trained):
    settings = {"token_secret": TOKEN_SECRET, "shopify_secret": SHOPIFY_SECRET, "allowed_origins": ORIGIN}
    with Service(cwd=trained.path, **settings) as service:
        yield service.http


@pytest.mark.parametrize("route", ["next-basket?top=5&exclude=9", "discover?limit=3", "cart/next?checkout=true"])
def test_a_token_gets_what_a_key_gets_and_no_cache_keeps_it(http, route):
    method, body = ("POST", CART) if "cart" in route else ("GET", None)
    ours, keys = (http.request(method, f"/users/1/{route}", json=body, headers=bearer(x)) for x in (token(), READ_KEY))
    assert ids(ours) == ids(keys) != []
    assert ours.headers.get_list("Cache-Control") == ["no-store"]


@pytest.mark.parametrize("has_keys", [True, False])
def test_a_token_opens_four_routes_of_its_own_customer_and_no_other(http, keyless, has_keys):
    http = http if has_keys else keyless
    allowed = set()
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for customer in ("1", "2"):
                url = path.format(user_id=customer, order_id="1", product_id="1")
                if http.request(method, url, json=CART, headers=bearer(token())).status_code != 403:
                    allowed.add(f"{method} {url.removeprefix('/users/1')}")
    assert allowed == OWN_ROUTES | {"get /healthz", "get /readyz"}


@pytest.mark.parametrize(
    "path",
    [
        "/users/%32/next-basket",
        "/users/1%2F..%2F2/next-basket",
        "/users/1%2Fnext-basket/orders",
        "/users/%2531/next-basket",
        "/users/1%20/next-basket",
        "/users/%FF/next-basket",
        "/users/1/orders/next-basket",
        "/users/1/next-basket?user_id=2",
        "/users/1/next-basket?at=2020-01-01",
        "/users/1/next-basket?%61t=2020-01-01",
        "/users/1/next-basket?explain=true",
        "/users/1/due?at=2020-01-01",
    ],
)
def test_a_token_reaches_no_other_customer_and_no_past(http, path):
    assert http.get(path, headers=bearer(token())).status_code == 403


def test_a_body_cannot_name_another_customer(http):
    assert http.post("/users/1/cart/next", json=CART | {"user_id": "2"}, headers=bearer(token())).status_code == 422


def test_an_id_may_need_percent_encoding(http):
    customer = "a/b ü%31"
    response = http.get(f"/users/{quote(customer, safe='')}/next-basket", headers=bearer(token(customer)))
    assert response.json()["user_id"] == customer


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"seconds": 3600}, 200),
        ({"iat": int(time.time()) + 86_400}, 200),
        ({"seconds": -1}, 401),
        ({"seconds": 4000}, 401),
        ({"exp": None}, 401),
        ({"exp": "soon"}, 401),
        ({"exp": float("inf")}, 401),
        ({"sub": None}, 401),
        ({"sub": 1}, 200),
        ({"sub": True}, 401),
        ({"nbf": 4_000_000_000}, 401),
        ({"nbf": "now"}, 401),
        ({"sub": ""}, 403),
        ({"aud": "another service"}, 401),
        ({"secret": SHOPIFY_SECRET}, 401),
        ({"algorithm": "HS512"}, 401),
        ({"algorithm": "none", "secret": None}, 401),
    ],
    ids=lambda value: str(value)[:8],
)
def test_which_tokens_are_valid(http, keyless, options, status):
    for service in (http, keyless):
        assert service.get("/users/1/next-basket", headers=bearer(token(**options))).status_code == status


def test_a_shops_clock_may_be_a_little_ahead(http):
    assert http.get("/users/1/next-basket", headers=bearer(token(nbf=time.time() + 30))).status_code == 200


def test_a_token_for_an_address_reads_its_other_spellings_too(http):
    asked = ["ana@example.com", stored_id("ana@example.com"), "ben@example.com"]
    answers = [http.get(f"/users/{one}/next-basket", headers=bearer(token("Ana@example.com"))) for one in asked]
    assert [one.status_code for one in answers] == [200, 200, 403]


def test_only_pages_of_the_allowed_origins_may_read(http):
    def read(origin, credential, **headers):
        response = http.get("/users/1/next-basket", headers={"Origin": origin, **bearer(credential), **headers})
        return response.status_code, response.headers.get("Access-Control-Allow-Origin")

    assert read(ORIGIN, token()) == (200, ORIGIN)
    assert read(ORIGIN, token(seconds=-1)) == (401, ORIGIN)
    assert read(ORIGIN, READ_KEY) == (200, None)
    assert read("https://buyagain.example", token(), **{"Sec-Fetch-Site": "same-origin"}) == (200, None)
    for origin in ("null", "http://shop.example", "https://shop.example.evil.example", "https://shop.example:8443"):
        assert read(origin, token()) == (403, None)
        assert "Access-Control-Allow-Origin" not in preflight(http, "/users/1/next-basket", origin=origin).headers


def test_a_preflight_succeeds_only_for_a_shoppers_route(http, keyless):
    for service in (http, keyless):
        answer = preflight(service, "/users/1/cart/next", "POST")
        assert (answer.status_code, answer.headers["Access-Control-Allow-Origin"]) == (204, ORIGIN)
        assert answer.headers["Access-Control-Allow-Headers"] == "authorization, content-type"
        for method, path in (("GET", "/users/1/orders"), ("DELETE", "/users/1"), ("PUT", "/users/1/next-basket")):
            assert preflight(service, path, method).status_code in (401, 403)


def test_without_keys_the_secrets_open_nothing_else_and_local_use_goes_on(keyless):
    assert keyless.get("/users/1/orders").status_code == 200
    assert ids(keyless.get("/users/1/next-basket", headers=RELAYED | bearer(token()) | {"Origin": ORIGIN}))
    assert keyless.get(f"/shopify/discover?{proxied_query('5')}", headers=RELAYED).status_code == 200
    for headers in (RELAYED, {"Origin": ORIGIN}, RELAYED | bearer("no token")):
        for path in ("/users/1/next-basket", "/users/1/orders", "/metrics", "/store/token?customer=1"):
            assert keyless.get(path, headers=headers).status_code == 403
    assert keyless.get("/store/token?customer=1").status_code == 404


def test_without_the_secrets_no_token_or_signature_counts(service):
    assert service.http.get("/users/1/next-basket", headers=RELAYED | bearer(token())).status_code == 403
    assert service.http.get(f"/shopify/discover?{proxied_query('5', secret='')}", headers=RELAYED).status_code == 403


def test_the_script_is_always_served(http, keyless, service):
    for server in (http, keyless, service.http):
        for method in ("HEAD", "GET"):
            response = server.request(method, "/shelf.js?v=2", headers=RELAYED | {"Origin": "https://any.example"})
            assert response.headers["Content-Type"].startswith("text/javascript")
            assert response.headers.get_list("Cache-Control") == ["public, max-age=3600"]
        assert "customElements.define" in response.text


def test_the_examples_in_shopifys_docs_verify(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1317327555)
    query = (
        b"extra=1&extra=2&shop=shop-name.myshopify.com&logged_in_customer_id=%b"
        b"&path_prefix=%%2Fapps%%2Fawesome_reviews&timestamp=1317327555&signature=%b"
    )
    signed_in = query % (b"1", b"4c68c8624d737112c91818c11017d24d334b524cb5c2b8ba08daa056f7395ddb")
    assert verified_query(signed_in, "hush")["logged_in_customer_id"] == ["1"]
    with pytest.raises(AccessError, match="no customer"):
        verified_query(query % (b"", b"e072b6d7e6622d85912a5214b860d3100dc1e73d9bc29f43796ac8c9ff8093cb"), "hush")


def test_the_app_proxy_answers_for_the_customer_who_is_signed_in(storefront, http):
    storefront.client.merge_users("3", "shopify:33")
    pairs = [("top", "4"), ("exclude", "3"), ("exclude", "thé 11"), ("new_in_shopify", "x")]
    response = http.get(f"/shopify/next-basket?{proxied_query('33', pairs)}", headers={"Origin": "https://any.example"})
    assert ids(response) == [item.product_id for item in storefront.client.next_basket("3", top=4, exclude=["3"]).items]
    assert response.headers["Cache-Control"] == "no-store"
    assert "Access-Control-Allow-Origin" not in response.headers
    assert ids(http.post(f"/shopify/cart/next?{proxied_query('33')}", json=CART))


def test_the_app_proxy_refuses_everything_else(storefront, http):
    for query in (
        "",
        "logged_in_customer_id=33",
        proxied_query(""),
        proxied_query("33", age=100),
        proxied_query("33", age=-100),
        proxied_query("33", secret=TOKEN_SECRET),
        proxied_query("33").replace("id=33", "id=34"),
        proxied_query("33") + "&signature=%C3%A9",
        proxied_query("", [("logged_in_customer_id", "33")]),
        proxied_query("34", [("logged_in_customer_id", "33")]),
        proxied_query("34", [("a", "logged_in_customer_id=33")]),
    ):
        assert http.get(f"/shopify/next-basket?{query}").status_code == 401, query
    for request in ("GET orders", "DELETE orders/1", "POST merge", "GET ", "GET %2E%2E/2/next-basket"):
        method, route = request.split(" ")
        assert http.request(method, f"/shopify/{route}?{proxied_query('33')}").status_code == 403, request
    assert http.get(f"/shopify/next-basket?{proxied_query('33', [('at', '2020-01-01')])}").status_code == 403
    http.get("/model", headers={"X-Request-ID": "last", **bearer(token())})
    eventually(lambda: '"last"' in storefront.service.log)
    assert not any(word in storefront.service.log for word in ("eyJ", "signature", TOKEN_SECRET, SHOPIFY_SECRET))


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("TOKEN_SECRET", "x" * 31, "at least 32"),
        ("ALLOWED_ORIGINS", "*", "not an origin"),
        ("ALLOWED_ORIGINS", "null", "not an origin"),
        ("ALLOWED_ORIGINS", "https://a.example,shop.example", "'shop.example'"),
        ("ALLOWED_ORIGINS", "https://shop.example/cart", "no path"),
    ],
)
def test_unsafe_settings_are_refused(monkeypatch, name, value, advice):
    monkeypatch.setenv(f"BUYAGAIN_{name}", value)
    with pytest.raises(InputError, match=f"BUYAGAIN_{name}: .*{advice}"):
        read_settings()


def test_the_demo_never_signs_with_the_shops_secret(tmp_path):
    assert DemoSettings.of(Settings(token_secret=TOKEN_SECRET), tmp_path).token_secret != TOKEN_SECRET
    assert not DemoSettings.of(Settings(api_keys=f"read:{READ_KEY}"), tmp_path).has_store
