"""Settings, from `BUYAGAIN_*` environment variables."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from buyagain.errors import InputError

Role = Literal["read", "write"]

_API_KEY_ENTRY = re.compile(r"(read|write):([!-~]{16,})")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BUYAGAIN_", env_ignore_empty=True)

    database_url: str = Field("sqlite:///buyagain.db", repr=False)
    redis_url: str | None = Field(None, repr=False)
    models_dir: Path = Path("models")
    api_keys: str = Field("", repr=False)
    max_in_flight: int = Field(256, ge=1)
    keep_alive_seconds: int = Field(75, ge=1, le=86_400)  # Proxies and clients usually close theirs sooner.
    log_requests: bool = True
    shopify_secret: str | None = Field(None, repr=False)
    shopify_notifications_secret: str | None = Field(None, repr=False)  # For webhooks that are not the app's.
    woocommerce_secret: str | None = Field(None, repr=False)

    def roles(self) -> dict[str, Role]:
        """Returns the role of each API key. A write key may also read."""
        roles: dict[str, Role] = {}
        for entry in self.api_keys.replace(",", " ").split():
            match = _API_KEY_ENTRY.fullmatch(entry)
            if not match:
                raise InputError(
                    "BUYAGAIN_API_KEYS must look like read:KEY,write:KEY, with at least 16 ASCII characters "
                    "in each key. `openssl rand -hex 24` makes one."
                )
            role: Role = "write" if match[1] == "write" else "read"
            key = match[2]
            if roles.setdefault(key, role) != role:
                raise InputError("BUYAGAIN_API_KEYS has one key for both read and write. Give each its own.")
        return roles


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        variable = f"BUYAGAIN_{str(first['loc'][0]).upper()}"
        raise InputError(f"{variable}: {first['msg']}") from None
