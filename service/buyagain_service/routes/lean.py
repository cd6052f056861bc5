"""A quick way in for the routes that are called most."""

from collections.abc import Callable, Coroutine
from typing import Any, get_origin, get_type_hints

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError


class LeanRoute(APIRoute):
    """For an endpoint that takes `request`, ids from the path, and models named `query` and perhaps `body`.

    FastAPI still documents it, but does not solve its parameters, which takes as long as a prediction.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, hints = self.endpoint, get_type_hints(self.endpoint)
        model, body = hints["query"], hints.get("body")
        lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
        defaults = model()

        async def handle(request: Request) -> Response:
            arguments = {"query": defaults, **request.path_params}
            try:
                if request.scope["query_string"]:
                    given = request.query_params
                    fields = {name: given.getlist(name) if name in lists else given[name] for name in given}
                    arguments["query"] = model.model_validate(fields)
                if body:
                    arguments["body"] = body.model_validate_json(await request.body())
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
            response: Response = await endpoint(request, **arguments)
            return response

        return handle
