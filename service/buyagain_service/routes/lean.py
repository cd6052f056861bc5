"""A quick way in for the routes that are called most."""

from collections.abc import Callable, Coroutine
from typing import Any, get_origin, get_type_hints

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError


class LeanRoute(APIRoute):
    """For an endpoint that takes `request`, ids from the path and a model named `query`, and gives a `Response`.

    FastAPI still documents it, but does not solve its parameters, which takes as long as a prediction.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, model = self.endpoint, get_type_hints(self.endpoint)["query"]
        lists = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
        defaults = model()

        def parse(request: Request) -> Any:
            given = request.query_params
            try:
                return model.model_validate(
                    {name: given.getlist(name) if name in lists else given[name] for name in given}
                )
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None

        async def handle(request: Request) -> Response:
            query = parse(request) if request.scope["query_string"] else defaults
            response: Response = await endpoint(request, query=query, **request.path_params)
            return response

        return handle
