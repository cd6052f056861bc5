"""Small stand-ins for Shopify, WooCommerce and a shop of its own make, and the credentials that they give."""

import hashlib
import hmac
import re
import secrets
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import jwt
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

READ_KEY, WRITE_KEY = "r" * 20, "w" * 20
TOKEN_SECRET, SHOPIFY_SECRET = "t" * 64, "s" * 32
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 3 2"><circle cx="1.5" cy="1" r=".8" fill="teal"/></svg>'

_DOCS = (Path(__file__).parents[2] / "docs/storefront.md").read_text()


def snippet(language):
    """The docs' one block of code in this language."""
    (code,) = re.findall(rf"^```{language}\n(.*?)^```", _DOCS, re.DOTALL | re.MULTILINE)
    return code


def token(customer="1", seconds=600, secret=TOKEN_SECRET, algorithm="HS256", **claims):
    claims = {"sub": customer, "exp": int(time.time()) + seconds} | claims
    key = secret and jwt.Key.load(secret, algorithm)
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm)


def proxied_query(customer, pairs=(), age=0, secret=SHOPIFY_SECRET):
    """What Shopify's app proxy makes of a visitor's parameters."""
    added = {"shop": "demo.myshopify.com", "logged_in_customer_id": customer, "path_prefix": "/apps/buyagain"}
    pairs = [*pairs, *added.items(), ("timestamp", str(int(time.time()) - age))]
    names = {name for name, _ in pairs}
    joined = [name + "=" + ",".join(value for other, value in pairs if other == name) for name in names]
    signature = hmac.new(secret.encode(), "".join(sorted(joined)).encode(), hashlib.sha256).hexdigest()
    return urlencode([*pairs, ("signature", signature)])


class Storefront:
    """One web server with all three shops' routes, and one cart. Tests set and read its attributes."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.service_url = None
        self.app = FastAPI()
        for add_routes in (self._add_pages, self._add_shopify, self._add_woocommerce, self._add_own_cart):
            add_routes(self.app)
        self.reset()

    def reset(self):
        self.html = ""
        self.headers = {}
        self.customer = "1"
        self.tokens = []  # The token address gives these first.
        self.variants = []  # Each has an `id`, `sku`, `name`, `title`, `handle` and any `variations`.
        self.sold_out = set()
        self.cart = {}  # Quantities by id, in the order of adding.
        self.nonce = secrets.token_hex(5)

    @contextmanager
    def running(self):
        server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=([self._listener],))
        thread.start()
        try:
            yield self
        finally:
            server.should_exit = True
            thread.join()

    def _variant(self, variant_id):
        return next((variant for variant in self.variants if variant["id"] == variant_id), None)

    def _add_to_cart(self, product, quantity):
        self.cart[product] = self.cart.get(product, 0) + quantity

    def _add_pages(self, app):
        @app.get("/")
        def page():
            head = '<!doctype html><html lang="de"><meta name="viewport" content="width=device-width">'
            body = self.html.replace("https://buyagain.example", self.service_url)
            return HTMLResponse(f'{head}<link rel="icon" href="data:,"><body>{body}', headers=self.headers)

        @app.get("/picture.svg")
        def picture():
            return Response(PICTURE, media_type="image/svg+xml")

        @app.get("/token")
        @app.get("/wp-admin/admin-ajax.php")
        def next_token():
            return Response(self.tokens.pop(0) if self.tokens else token(self.customer) if self.customer else "0")

        def signed_in_customer():
            return SimpleNamespace(id=int(self.customer)) if self.customer else None

        exec(snippet("python"), {"app": app, "signed_in_customer": signed_in_customer})

    def _add_shopify(self, app):
        """The shop is under /de/, as one of several languages is."""

        @app.api_route("/apps/buyagain/{route:path}", methods=["GET", "POST"])
        async def app_proxy(request: Request, route: str):
            url = (
                f"{self.service_url}/shopify/{route}?{proxied_query(self.customer, request.query_params.multi_items())}"
            )
            headers = {name: value for name, value in request.headers.items() if name not in ("host", "cookie")}
            async with httpx.AsyncClient(verify=False) as http:  # Loading the certificates takes long.
                answer = await http.request(request.method, url, headers=headers, content=await request.body())
            return Response(answer.content, answer.status_code, media_type="application/json")

        @app.get("/de/cart.js")
        def cart():
            variants = map(self._variant, reversed(self.cart))
            return {"items": [{"variant_id": one["id"], "sku": one["sku"], "title": one["name"]} for one in variants]}

        @app.post("/de/cart/add.js")
        def add(body: dict):
            (line,) = body["items"]
            if not self._variant(line["id"]) or not isinstance(line["quantity"], int):
                return JSONResponse({"status": 404, "message": "Cart Error", "description": "No variant"}, 404)
            if line["id"] in self.sold_out:
                return JSONResponse({"status": 422, "message": "Cart Error", "description": "Ausverkauft."}, 422)
            self._add_to_cart(line["id"], line["quantity"])
            return {"items": [line]}

        @app.post("/de/cart/clear.js")
        def clear():
            self.cart.clear()
            return {"items": []}

        @app.get("/de/products/{handle}.js")
        def product(handle: str):
            return {"id": 7, "variants": [variant for variant in self.variants if variant["handle"] == handle]}

        @app.get("/de/search/suggest.json")
        def search(q: str):
            handles = {variant["handle"] for variant in self.variants if q in variant["sku"]}
            return {"resources": {"results": {"products": [{"handle": handle} for handle in handles]}}}

    def _add_woocommerce(self, app):
        root = "/wp-json/wc/store/v1"

        def answer(body, status=200):
            return JSONResponse(body, status, {"Nonce": self.nonce})

        @app.get(f"{root}/cart")
        def cart():
            return answer({"items": [self._variant(one) for one in self.cart]})

        @app.post(f"{root}/cart/add-item")
        def add(request: Request, body: dict):
            if request.headers.get("nonce") != self.nonce:
                return answer({"code": "woocommerce_rest_invalid_nonce", "message": "Nonce is invalid."}, 403)
            if body["id"] in self.sold_out or not isinstance(body["quantity"], int):
                return answer({"message": "You cannot add &quot;Tea&quot;<img src=x onerror=ran=1>."}, 400)
            self._add_to_cart(body["id"], body["quantity"])
            return cart()

        @app.get(f"{root}/products")
        def products(sku: str):
            return [variant for variant in self.variants if variant["sku"] == sku]

        @app.get(root + "/products/{product_id}")
        def product(product_id: int):
            return self._variant(product_id) or JSONResponse({"message": "Invalid product ID."}, 404)

    def _add_own_cart(self, app):
        @app.get("/basket")
        def contents():
            return list(self.cart)

        @app.post("/basket")
        async def add(request: Request):
            form = httpx.QueryParams((await request.body()).decode())
            if form["product_id"] in self.sold_out:
                return Response(status_code=409)
            self._add_to_cart(form["product_id"], float(form["quantity"]))
            return Response(status_code=204)
