"""How a route reaches the worker's objects. FastAPI's `Depends` would add to every request's cost."""

from fastapi import Request

from buyagain_service.recommender import Recommender


def recommender(request: Request) -> Recommender:
    found: Recommender = request.scope["state"]["recommender"]
    return found
