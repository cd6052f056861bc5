"""Serves the console's static files. They hold no data, so they need no key. The page calls the API like any client."""

from pathlib import Path

from fastapi import FastAPI, Request, Response

CONSOLE_FILES = {
    "/" if file.suffix == ".html" else f"/console/{file.name}": file
    for file in sorted(Path(__file__).parents[1].joinpath("console").iterdir())
}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


async def console(request: Request) -> Response:
    file = CONSOLE_FILES[request.scope["path"]]
    return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix], headers=_HEADERS)


def add_routes(app: FastAPI) -> None:
    for path in CONSOLE_FILES:
        app.add_api_route(path, console, include_in_schema=False)
        app.state.auth.require("GET", path, role=None)
