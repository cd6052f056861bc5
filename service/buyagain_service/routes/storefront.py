"""Serves the shelf's script. It holds no data, so anyone may load it."""

from importlib.resources import files

from fastapi import FastAPI, Request, Response

_SCRIPT = (files("buyagain_service") / "storefront" / "shelf.js").read_bytes()
_HEADERS = {
    "Cache-Control": "public, max-age=3600",
    "Access-Control-Allow-Origin": "*",  # A page needs this to load it as a module, or with `integrity`.
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}


async def shelf_script(request: Request) -> Response:
    return Response(_SCRIPT, media_type="text/javascript", headers=_HEADERS)


def add_routes(app: FastAPI) -> None:
    app.add_api_route("/shelf.js", shelf_script, methods=["GET", "HEAD"], include_in_schema=False)
    app.state.auth.open_to_all("GET", "/shelf.js")
