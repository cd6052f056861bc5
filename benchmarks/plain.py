"""The peer: a FastAPI route that only calls LightGBM's predict, on features that it holds ready."""

import lightgbm
from fastapi import FastAPI
from redis import Redis

from buyagain import clock
from buyagain.bundle.registry import ModelRegistry
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain.engine.reorder.features import candidate_features
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.predictor import Predictor
from buyagain.settings import Settings
from buyagain.store.opening import open_database

app, settings = FastAPI(), Settings()
bundle, redis = ModelRegistry(settings.models_dir).load_active(), Redis.from_url(settings.redis_url or "")
booster = lightgbm.Booster(model_str=bundle.forest_text("reorder"))
with open_database(settings.database_url) as database:
    tables = Predictor(bundle, Catalogue(database.products()), None).tables
columns, ids = [REORDER_NAMES.index(name) for name in booster.feature_name()], redis.keys()
features = {
    one.decode(): candidate_features(history, clock.now(), 0, tables)[1].take(columns, 1)
    for one, history in zip(ids, redis.mget(ids), strict=True)
}


@app.get("/users/{user_id}/next-basket")
async def score(user_id: str) -> list[float]:
    return booster.predict(features[user_id], num_threads=1).tolist()


@app.get("/healthz")
async def health() -> None:
    pass
