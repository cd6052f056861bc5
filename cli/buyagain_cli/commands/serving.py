"""The `serve` command."""

import socket
from operator import itemgetter
from urllib.parse import quote

from buyagain.settings import DemoSettings, Settings
from buyagain.store.opening import open_database
from buyagain_cli.output import notices
from buyagain_service import server
from buyagain_service.server import bind_socket

__all__ = ["bind_socket", "serve"]


def serve(settings: Settings, listener: socket.socket, workers: int) -> None:
    with open_database(settings.database_url, create=settings.takes_webhooks) as database:
        # The example request is for a customer who has many orders.
        order_counts = database.customers_with_prefix("", 10)
        example_id, _ = max(order_counts, key=itemgetter(1), default=("1", 0))
        stale_data_end = notices.stale_data_end(database)
    url = _url_of(listener)

    def announce() -> None:
        if not order_counts:
            print(f"The database {database.name} has no orders yet. If it should, check BUYAGAIN_DATABASE_URL.")
        if stale_data_end:
            print(notices.stale_data_notice(stale_data_end))
        if not settings.api_keys:
            print("With no BUYAGAIN_API_KEYS, any program on this machine may call. Set them before you add a proxy.")
        if isinstance(settings, DemoSettings) and settings.has_store:
            print(f"\nA small storefront with the shelf is at {url}/store")
        print(f"\nThe console is at {url}/ and the API's docs are at {url}/docs. Try:\n")
        auth_option = """-H "Authorization: Bearer $KEY" """ if settings.api_keys else ""
        print(f"    curl {auth_option}{url}/users/{quote(example_id, safe='')}/next-basket\n", flush=True)

    server.serve(settings, listener, workers, announce)


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    elif ":" in host:  # A URL has an IPv6 address in brackets.
        host = f"[{host}]"
    return f"http://{host}:{port}"
