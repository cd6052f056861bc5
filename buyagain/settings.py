"""Settings, from `BUYAGAIN_*` environment variables."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BUYAGAIN_", env_ignore_empty=True)

    database_url: str = Field("sqlite:///buyagain.db", repr=False)
    redis_url: str | None = Field(None, repr=False)
    models_dir: Path = Path("models")
