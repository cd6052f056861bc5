"""Puts the FastAPI app together."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from buyagain.bundle.shelf import Shelf
from buyagain.settings import Settings
from buyagain.store.opening import open_database
from buyagain_service.gate import Gate
from buyagain_service.problems import explain_failures
from buyagain_service.recommender import Recommender
from buyagain_service.routes import baskets, health, products


def create_app(settings: Settings | None = None) -> FastAPI:
    """Loads and warms the model at once, so that whatever is wrong shows before the port opens."""
    settings = settings or Settings()
    database = open_database(settings.database_url)
    recommender = Recommender(database, Shelf(settings.models_dir).load_active(), settings.redis_url)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Recommender]]:
        gc.freeze()  # or each full collection would walk the catalogue and Numba's objects
        with database:
            await recommender.refresh()
            following = asyncio.create_task(recommender.follow())
            yield {"recommender": recommender}
            following.cancel()
            await recommender.histories.close()

    app = FastAPI(
        title="buyagain",
        summary="Predicts the products that a customer will buy again in their next order.",
        version=version("buyagain"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(Gate)
    explain_failures(app)
    for routes in (baskets, products, health):
        app.include_router(routes.router)
    return app
