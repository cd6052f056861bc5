"""SQL, which is the truth, and Redis, which caches it."""
