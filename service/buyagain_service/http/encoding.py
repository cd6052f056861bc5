"""Decodes the ids in a path, and encodes JSON responses."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import orjson
from starlette.convertors import Convertor, register_url_convertor
from starlette.responses import Response
from starlette.types import Scope

from buyagain.errors import InputError
from buyagain.limits import MAX_ID_LENGTH


class JsonResponse(Response):
    def __init__(self, content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None) -> None:
        """For speed, this skips `Response.__init__`, which has extra steps for other kinds of content."""
        self.status_code = status_code
        self.background = None
        self.body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
        self.raw_headers = [(b"content-length", b"%d" % len(self.body)), (b"content-type", b"application/json")]
        if headers:
            self.headers.update(headers)


def keep_path_escaped(scope: Scope) -> None:
    """Restores the percent-encoded path. The server decodes it, which would turn a %2F in an id into a separator."""
    scope["path"] = scope["raw_path"].decode("latin-1")


class _IdConvertor(Convertor[str]):
    """Decodes and validates a path parameter that a route declares as `{name:id}`."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        try:
            identifier = unquote(value, errors="strict")
        except UnicodeDecodeError:
            raise InputError("an id in the path must be percent-encoded UTF-8") from None
        if len(identifier) > MAX_ID_LENGTH or "\0" in identifier:
            raise InputError(f"an id must have at most {MAX_ID_LENGTH} characters, and no NUL")
        return identifier


register_url_convertor("id", _IdConvertor())
