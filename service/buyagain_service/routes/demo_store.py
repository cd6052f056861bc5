"""The demo's small storefront. It plays the shop's part too, and so signs a token for whoever is chosen."""

from importlib.resources import files

from fastapi import FastAPI, Request, Response

from buyagain_service.http.encoding import JsonResponse
from buyagain_service.http.tokens import sign_token
from buyagain_service.routes.console import add_files

_FOLDER = files("buyagain_service") / "storefront"
_FILES = {"/store": _FOLDER / "demo.html", "/store.css": _FOLDER / "demo.css", "/store.js": _FOLDER / "demo.js"}
_TOKEN_SECONDS = 600


async def demo_token(request: Request, customer: str = "") -> Response:
    if not customer:
        return Response(status_code=204)
    return JsonResponse({"token": sign_token(customer, request.app.state.settings.token_secret, _TOKEN_SECONDS)})


def add_routes(app: FastAPI) -> None:
    add_files(app, _FILES)
    app.add_api_route("/store/token", demo_token, include_in_schema=False)
    app.state.auth.require("GET", "/store/token", role="read")
