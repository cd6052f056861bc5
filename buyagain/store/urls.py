"""Reads servers' URLs as people paste them: with any character in the password and, for Postgres, several hosts."""

import re
from collections.abc import Collection
from urllib.parse import quote, unquote

import sqlalchemy as sa

_HOSTS = re.compile(r"([^/]*//(?:[^/?]*@)?)([^/?]*)(.*)", re.DOTALL)  # What is before the hosts, they, and the rest.
_HOST_AND_PORT = re.compile(r"(?:\[([^\]]+)\]|([^:]*))(?::(\d+))?")


def with_escaped_password(url: str, options: Collection[str]) -> str:
    """Percent-encodes the password. A parser would take what follows its "@" or "/" for a host, which errors show.

    The password ends at the last "@" before the query, which begins with one of `options` and may hold an "@" too.
    """
    query = re.search(rf"\?({'|'.join(options)})=", url)
    credentials, at, _ = url[: query.start() if query else None].rpartition("@")
    user_and_password = re.fullmatch(r"([^/]*//[^:/]*:)(.*)", credentials, re.DOTALL)
    if not (at and user_and_password):
        return url
    before, password = user_and_password.groups()
    return before + quote(password, safe="%") + url[len(credentials) :]


def postgres_url(url: str, options: Collection[str]) -> sa.URL:
    """Moves the hosts and ports into the query, where SQLAlchemy accepts several. Raises `ValueError` on a bad URL."""
    parts = _HOSTS.fullmatch(with_escaped_password(url, options))
    if not parts:
        raise ValueError
    before, authority, rest = parts.groups()
    parsed = sa.make_url(before + rest)
    if not authority or "host" in parsed.query:
        return sa.make_url(parts[0])
    hosts, ports = [], []
    for address in authority.split(","):
        match = _HOST_AND_PORT.fullmatch(address)
        if not match:
            raise ValueError
        hosts.append(unquote(match[1] or match[2]))
        ports.append(match[3] or "")
    if len(hosts) == 1 and "/" not in hosts[0]:  # A socket's folder must go in the query too.
        return parsed.set(host=hosts[0] or None, port=int(ports[0]) if ports[0] else None)
    return parsed.update_query_dict({"host": ",".join(hosts)} | ({"port": ",".join(ports)} if any(ports) else {}))
