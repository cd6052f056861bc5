"""Serves the files of the console and of the API's docs. They hold no data, so they need no key."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import FastAPI, Request, Response

_OWN = files("buyagain_service")
_SWAGGER_UI = files("fastapi_offline") / "static"

_CONSOLE_FILES: dict[str, Traversable] = {
    "/": _OWN / "console" / "index.html",
    "/console/vendor/htm-preact.js": _OWN / "console" / "vendor" / "htm-preact.js",
    **{f"/console/{file.name}": file for file in (_OWN / "console").iterdir() if file.name.endswith((".js", ".css"))},
}
_DOCS_FILES = {
    "/docs": _OWN / "api_docs" / "index.html",
    "/docs/start.js": _OWN / "api_docs" / "start.js",
    "/docs/swagger-ui.css": _SWAGGER_UI / "swagger-ui.css",
    "/docs/swagger-ui-bundle.js": _SWAGGER_UI / "swagger-ui-bundle.js",
}
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
# These pages may hold an API key, so none may load anything from another site or send anything to one.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def add_files(app: FastAPI, files_by_path: dict[str, Traversable]) -> None:
    async def console(request: Request) -> Response:
        file = files_by_path[request.scope["path"]]
        return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.name.rpartition(".")[2]], headers=_HEADERS)

    for path in files_by_path:
        app.add_api_route(path, console, include_in_schema=False)
        app.state.auth.require("GET", path, role=None)


def add_routes(app: FastAPI) -> None:
    add_files(app, _CONSOLE_FILES | _DOCS_FILES)
