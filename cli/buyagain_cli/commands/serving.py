"""`serve`."""

import socket
from operator import itemgetter
from urllib.parse import quote

from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_cli.output import notices
from buyagain_service import server
from buyagain_service.server import reserve

__all__ = ["reserve", "serve"]


def serve(settings: Settings, listener: socket.socket, workers: int) -> None:
    with open_database(settings.database_url) as database:
        customer_id = max(database.customers_starting("", 10), key=itemgetter(1), default=("1", 0))[0]
        old_end = notices.end_of_old_data(database)
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "localhost", "::": "localhost"}.get(host, f"[{host}]" if ":" in host else host)
    url = f"http://{host}:{port}"

    def announce() -> None:
        if old_end:
            print(notices.old_data_in_words(old_end))
        print(f"\nThe console is at {url}/ and the API's docs are at {url}/docs. Try:\n")
        key = """-H "Authorization: Bearer $KEY" """ if settings.api_keys else ""
        print(f"    curl {key}{url}/users/{quote(customer_id, safe='')}/next-basket\n", flush=True)

    server.serve(settings, listener, workers, announce)
