"""What the fork server of `forking` loads once for all commands. buyagain's own modules are left to each of them."""

import gc
import importlib

from numba.core.registry import cpu_target

LIBRARIES = """
    alembic.command fastapi gensim.models httpx jinja2 lightgbm numba polars psycopg pydantic_settings
    redis.asyncio rich.progress rich.table scipy.optimize scipy.stats sklearn.decomposition
    sklearn.feature_extraction.text sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite typer uvicorn
"""

for library in LIBRARIES.split():
    importlib.import_module(library)
cpu_target.target_context.refresh()  # Numba imports the rest of itself before it loads a first kernel.
gc.freeze()  # Otherwise each fork would copy the pages that its cycle collector reads.
