"""Connections as real clients and proxies make them: upgrades, stalls, floods and relayed requests."""

import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import httpx
import pytest

from buyagain.bundle.registry import ModelRegistry
from tests.support.processes import BUYAGAIN, Service, eventually, program_path
from tests.support.proxies import Caddy, Nginx

BATCH = json.dumps({"requests": [{"user_id": "1"}]}).encode()
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /next-basket/batch HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
KEY = "k" * 16


def connect(service, data=b""):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=120)
    connection.sendall(data)
    return connection


def read_response(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def read_until_closed(connection):
    received = b""
    with connection, suppress(ConnectionResetError):
        while data := connection.recv(2**16):
            received += data
    return received


@pytest.mark.parametrize("piece_size", [10_000, 7])
@pytest.mark.parametrize(
    "framed",
    [
        b"Content-Length: %d\r\n\r\n%b" % (len(BATCH), BATCH),
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BATCH), BATCH),
    ],
    ids=["length", "chunked"],
)
def test_an_offer_of_http2_is_ignored_and_the_body_is_kept(service, framed, piece_size):
    request = POST + H2C + framed
    with connect(service) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(2):
            for start in range(0, len(request), piece_size):
                connection.sendall(request[start : start + piece_size])
            status, body = read_response(connection)
            assert (status, json.loads(body)["results"][0]["user_id"]) == (200, "1")


def test_the_body_of_an_upgrade_is_never_taken_for_a_request(service):
    last = b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close, upgrade\r\nUpgrade: websocket\r\n\r\n"
    received = read_until_closed(
        connect(service, POST + H2C + b"Content-Length: %d\r\n\r\n" % len(HEALTH) + HEALTH + last)
    )
    assert [response[:3] for response in received.split(b"HTTP/1.1 ")[1:]] == [b"422", b"200"]


def test_curl_with_http2(service):
    command = [
        program_path("curl"),
        "-sf",
        "--noproxy",
        "*",
        "--http2",
        "-H",
        "Content-Type: application/json",
        "-d",
        BATCH,
    ]
    answer = subprocess.run([*command, f"{service.url}/next-basket/batch"], capture_output=True, check=True)
    assert json.loads(answer.stdout)["results"]


def test_stalled_connections_are_closed_and_an_idle_one_is_kept(service):
    idle = connect(service, HEALTH)
    assert read_response(idle)[0] == 200
    after_a_response = connect(service, HEALTH)
    read_response(after_a_response)
    after_a_response.sendall(b"\r\n")
    refused = connect(service, POST + b"Content-Length: 99999999\r\n\r\n")
    assert read_response(refused)[0] == 413
    refused.sendall(b"{")
    silent, half_a_head = connect(service), connect(service, POST)
    half_a_body = connect(service, POST + b"Content-Length: 99\r\n\r\n{")

    def trickle_fails():
        with suppress(OSError):
            return not half_a_head.send(b"X-Slow: 1\r\n")
        return True

    eventually(trickle_fails, pause=0.5)
    assert [read_until_closed(one) for one in (silent, after_a_response, refused)] == [b""] * 3
    assert read_response(half_a_body)[0] == 408
    idle.sendall(HEALTH)
    assert read_response(idle)[0] == 200


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, trained):
    """A service with keys, a keep-alive time of a second, and room for only 300 open files."""
    work = shutil.copytree(trained.path, tmp_path_factory.mktemp("guarded") / "work")
    program = "sh", "-c", 'ulimit -n 300 && exec "$@"', "sh", *BUYAGAIN, "serve"
    with Service(cwd=work, program=program, api_keys=f"write:{KEY}", keep_alive_seconds=1) as service:
        service.registry = ModelRegistry(work / "models")
        yield service


def test_the_keep_alive_time_can_be_set(guarded):
    connection = connect(guarded, HEALTH)
    connection.settimeout(60)  # The default keep-alive time is longer.
    assert read_until_closed(connection).startswith(b"HTTP/1.1 200")


def test_a_flood_of_silent_connections_leaves_files_for_a_new_model(guarded):
    registry = guarded.registry
    shutil.copytree(registry.folder / registry.active(), registry.folder / "copy")
    with ExitStack() as stack:
        flood = [stack.enter_context(connect(guarded)) for _ in range(400)]
        registry.activate("copy")
        assert read_response(stack.enter_context(connect(guarded, HEALTH)))[0] == 200
        assert read_until_closed(flood[0]) == b""
        eventually(lambda: guarded.log.count("Serving model") == 2)
    assert '"level":"error"' not in guarded.log


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "Via", "X-Real-IP"])
def test_without_keys_a_relayed_request_is_refused(service, header):
    response = service.http.get("/users/1/orders", headers={header: "1"})
    assert response.status_code == 403
    assert "BUYAGAIN_API_KEYS" in response.text


@pytest.mark.parametrize("proxy_class", [Nginx, Caddy])
def test_a_proxy_as_it_comes_needs_keys(service, guarded, proxy_class):
    with proxy_class(service) as proxy:
        assert httpx.get(f"{proxy.url}/users/1/orders").status_code == 403
    with proxy_class(guarded) as proxy:
        assert httpx.get(f"{proxy.url}/users/1/orders").status_code == 401
        response = httpx.post(f"{proxy.url}/next-basket/batch", json=json.loads(BATCH), headers={"X-API-Key": KEY})
        assert response.json()["results"]
        response = httpx.get(f"{proxy.url}/users/a%2Fb%20%231/next-basket", headers={"X-API-Key": KEY})
        assert response.json()["user_id"] == "a/b #1"
