"""API keys, origins, limits, overload and shutdown, and how the clients retry."""

import asyncio
import json
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from buyagain import limits
from buyagain.client import AsyncClient, Client
from buyagain.errors import AccessError, InputError, UnavailableError
from tests.support.processes import Service, buyagain, eventually

READ, WRITE = "r" * 20, "w" * 20
ORDER = {"placed_at": "2020-01-01T10:00", "items": [{"product_id": "1"}]}


def status_and_code(response):
    assert list(response.json()["error"]) == ["code", "message"]
    return response.status_code, response.json()["error"]["code"]


def test_every_route_but_the_probes_needs_the_right_key(work):
    keys = f"read:{READ}, write:{WRITE}"
    with Service(cwd=work, api_keys=keys) as service:

        def auth_error(method, url, headers):
            status = service.http.request(method, url, headers=headers).status_code
            return status if status in (401, 403) else None

        checked = 0
        for path, operations in service.http.get("/openapi.json").json()["paths"].items():
            for method in operations:
                url = path.format(user_id="u", order_id="o", product_id="p")
                is_keyless = path in ("/healthz", "/readyz") or path.startswith("/webhooks/")
                without_valid_key = None if is_keyless else 401
                is_write = method in ("put", "delete") or path.endswith("/merge")
                assert auth_error(method, url, {}) == without_valid_key, path
                assert auth_error(method, url, {"X-API-Key": READ[:-1]}) == without_valid_key, path
                assert auth_error(method, url, {"X-API-Key": READ}) == (403 if is_write else None), path
                assert auth_error(method, url, {"Authorization": f"Bearer {WRITE}"}) is None, path
                checked += 1
        assert checked == 22
        with Client(service.url, READ) as client, pytest.raises(AccessError, match="write key"):
            client.erase_user("1")
        assert service.http.get("/healthz", headers={"Host": "shop.example"}).status_code == 200
        export = buyagain("export", "--format", "csv", "--url", service.url, "o.csv", cwd=work, api_keys=keys)
        assert export.returncode == 0
        eventually(lambda: '"status":403' in service.log)
        assert READ[:-1] not in service.log
        assert WRITE not in service.log


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
    ],
)
def test_without_keys_another_origin_can_neither_read_nor_write(service, headers):
    for method, path in (("GET", "/users/1/orders"), ("POST", "/next-basket/batch"), ("DELETE", "/users/nobody")):
        assert status_and_code(service.http.request(method, path, headers=headers)) == (403, "forbidden")


def test_without_keys_the_same_origin_is_allowed(service):
    headers = {"Origin": service.url, "Sec-Fetch-Site": "same-origin"}
    assert service.http.post("/next-basket/batch", json={"requests": []}, headers=headers).json() == {"results": []}


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/nowhere", None, (404, "not_found")),
        ("PATCH", "/users/1", None, (405, "method_not_allowed")),
        ("GET", f"/users/{'x' * 201}/orders", None, (422, "invalid_request")),
        ("GET", "/users/a%00b/orders", None, (422, "invalid_request")),
        ("GET", "/users/%FF/orders", None, (422, "invalid_request")),
        (
            "POST",
            "/next-basket/batch",
            {"requests": [{"user_id": 1}] * (limits.MAX_BATCH + 1)},
            (422, "invalid_request"),
        ),
        ("POST", "/next-basket/batch", {"requests": [{"user_id": "\ud800"}]}, (422, "invalid_request")),
        ("POST", "/next-basket/batch", "x" * limits.MAX_BODY_BYTES, (413, "too_large")),
        ("PUT", "/users/1/orders/1", ORDER | {"items": ORDER["items"] * 5001}, (422, "invalid_request")),
        ("PUT", "/users/1/orders/1", ORDER | {"items": []}, (422, "invalid_request")),
        (
            "PUT",
            "/users/1/orders/1",
            ORDER | {"items": [{"product_id": 1, "quantity": float("nan")}]},
            (422, "invalid_request"),
        ),
        ("PUT", "/users/1/orders/1", ORDER | {"items": [{"product_id": 1, "quantity": -1}]}, (422, "invalid_request")),
        ("PUT", "/products/1", {"available": None}, (422, "invalid_request")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_have_one_format(service, method, path, body, expected):
    content = None if body is None else json.dumps(body)
    response = service.http.request(method, path, content=content, headers={"Content-Type": "application/json"})
    assert status_and_code(response) == expected


def test_a_body_without_a_json_content_type_gets_advice(service):
    response = service.http.post("/next-basket/batch", content='{"requests": []}')
    assert "Content-Type" in response.json()["error"]["message"]


def test_a_body_without_a_length_is_limited_too(service):
    chunks = (b" " * 2**16 for _ in range(17))
    response = service.http.post("/next-basket/batch", content=chunks, headers={"Content-Type": "application/json"})
    assert status_and_code(response) == (413, "too_large")


def start_put(service, order_id):
    """Sends only the headers of a PUT, so that it stays in flight. Returns the connection and the body to send."""
    body = json.dumps(ORDER).encode()
    head = f"PUT /users/u/orders/{order_id} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=60)
    connection.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    assert b"100 Continue" in connection.recv(1000)
    return connection, body


def test_a_truncated_body_is_logged_as_a_client_error(service):
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        connection.sendall(
            b"POST /cart/next HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\nX-Request-ID: short\r\n\r\n{"
        )
    lines = eventually(lambda: [line for line in service.log.splitlines() if '"short"' in line])
    assert [json.loads(line).get("status") for line in lines] == [400]


def test_pipelined_requests_are_all_answered_before_the_connection_closes(service):
    first = b"GET /users/1/next-basket HTTP/1.1\r\nHost: localhost\r\n\r\n"
    second = b"GET /users/2/next-basket HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(first + second)
        responses = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    bodies = [response.partition(b"\r\n\r\n")[2] for response in responses]
    assert [json.loads(body)["user_id"] for body in bodies] == ["1", "2"]


def test_requests_over_the_in_flight_limit_get_503(trained):
    with Service(cwd=trained.path, max_in_flight=2) as service:
        in_flight = [start_put(service, order_id) for order_id in "ab"]
        response = service.http.get("/users/1/next-basket")
        assert (*status_and_code(response), response.headers["Retry-After"]) == (503, "unavailable", "1")
        assert service.http.get("/healthz").status_code == 200
        for connection, _ in in_flight:
            connection.close()
        eventually(lambda: service.http.get("/users/1/next-basket").is_success)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_requests_in_flight_finish(work, workers):
    with Service("--workers", workers, cwd=work) as service:
        eventually(lambda: service.log.count("Serving model") == workers)
        in_flight = [start_put(service, order_id) for order_id in "ab"]
        service.process.send_signal(signal.SIGTERM)
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", service.port)))  # New connections are refused.
        for connection, body in in_flight:
            with connection:
                connection.sendall(body)
                assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        assert service.process.wait(60) == 0


def test_a_burst_is_shed_even_if_no_request_waits_for_io(trained):
    with Service(cwd=trained.path, max_in_flight=4) as service:
        connections = [socket.create_connection(("127.0.0.1", service.port), timeout=60) for _ in range(30)]
        request = b"GET /users/1/next-basket HTTP/1.1\r\nHost: localhost\r\n\r\n"
        statuses = []
        with service.frozen():
            for connection in connections:
                connection.sendall(request)
        for connection in connections:
            with connection:
                statuses.append(connection.recv(len(b"HTTP/1.1 200"))[-3:])
        assert set(statuses) == {b"200", b"503"}


@pytest.fixture
def flaky():
    """A server that answers each request with the next of its `statuses`. For None it hangs up instead."""

    class Handler(BaseHTTPRequestHandler):
        def do_DELETE(self):
            status = server.statuses.pop(0)
            if status:
                self.send_response(status)
                self.send_header("Retry-After", "0")
                self.end_headers()
                if status != 204:
                    self.wfile.write(b'{"error": {"code": "x", "message": "no"}}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("client_class", [Client, AsyncClient])
def test_the_clients_retry_only_transient_failures(flaky, client_class):
    def erase(*statuses):
        flaky.statuses = list(statuses)
        result = client_class(f"http://127.0.0.1:{flaky.server_port}", retries=2).erase_user("1")
        return asyncio.run(result) if client_class is AsyncClient else result

    erase(503, None, 204)
    assert flaky.statuses == []
    with pytest.raises(UnavailableError, match="no"):
        erase(503, 503, 503, 204)
    with pytest.raises(InputError):
        erase(422, 204)
    assert flaky.statuses == [204]


def test_the_client_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1, retries=0)
        with pytest.raises(UnavailableError, match="timed out"):
            client.health()
