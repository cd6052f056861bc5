"""A reference app: a FastAPI route that only calls LightGBM's `predict`, on features that were computed in advance."""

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

app = FastAPI()
settings = Settings()
bundle = ModelRegistry(settings.models_dir).load_active()
booster = lightgbm.Booster(model_str=bundle.forest_text("reorder"))
columns = [REORDER_NAMES.index(name) for name in booster.feature_name()]
with open_database(settings.database_url) as database:
    tables = Predictor(bundle, Catalogue(database.products()), None).tables

# `Bench.reference_app` has put each sampled customer's history in Redis, under their id.
redis = Redis.from_url(settings.redis_url or "")
keys = redis.keys()
features = {}
for key, history in zip(keys, redis.mget(keys), strict=True):
    _, all_features = candidate_features(history, clock.now(), 0, tables)
    features[key.decode()] = all_features.take(columns, axis=1)


@app.get("/users/{user_id}/next-basket")
async def score(user_id: str) -> list[float]:
    return booster.predict(features[user_id], num_threads=1).tolist()


@app.get("/healthz")
async def health() -> None:
    pass
