"""A reference app for the upper bound: a FastAPI route that reads one Redis key and does nothing else."""

import os

from fastapi import FastAPI
from redis.asyncio import Redis

app = FastAPI()
redis = Redis.from_url(os.environ["BUYAGAIN_REDIS_URL"])


@app.get("/users/{user_id}/next-basket")
async def read_one_key(user_id: str) -> dict[str, int]:
    return {"bytes": len(await redis.get(user_id) or b"")}


@app.get("/healthz")
async def health() -> None:
    pass
