"""The app as an engineer extends it."""

from starlette.middleware.base import BaseHTTPMiddleware
from starlette.testclient import TestClient

from buyagain.settings import Settings
from buyagain_service import logs
from buyagain_service.app import create_app


def test_middleware_that_is_added_sees_every_route(trained, monkeypatch):
    async def mark(request, call_next):
        response = await call_next(request)
        response.headers["X-Seen"] = "yes"
        return response

    monkeypatch.setattr(logs, "start", lambda: None)  # It would take over this process's logging.
    app = create_app(Settings(database_url=trained.url, models_dir=trained.path / "models"))
    app.add_middleware(BaseHTTPMiddleware, dispatch=mark)
    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as http:
        for path, status in (("/users/1/next-basket", 200), ("/users/1/next-basket?top=0", 422), ("/model", 200)):
            response = http.get(path)
            assert (response.status_code, response.headers["X-Seen"]) == (status, "yes")
