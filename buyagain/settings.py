"""Settings, from `BUYAGAIN_*` environment variables."""

import re
import secrets
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from buyagain.errors import InputError

Role = Literal["read", "write"]

_API_KEY_ENTRY = re.compile(r"(read|write):([!-~]{16,})")
_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_MIN_TOKEN_SECRET_LENGTH = 32  # Every shopper holds a token, and could try guesses at the secret against it.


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
    token_secret: str | None = Field(None, repr=False)
    allowed_origins: str = ""

    @field_validator("token_secret")
    @classmethod
    def _refuse_short_secret(cls, secret: str | None) -> str | None:
        if secret is not None and len(secret) < _MIN_TOKEN_SECRET_LENGTH:
            raise ValueError(f"needs at least {_MIN_TOKEN_SECRET_LENGTH} characters. `openssl rand -hex 32` makes one.")
        return secret

    @field_validator("allowed_origins")
    @classmethod
    def _spell_origins_as_browsers_do(cls, origins: str) -> str:
        return ",".join(map(_origin_of, origins.replace(",", " ").split()))

    @property
    def takes_webhooks(self) -> bool:
        return bool(self.shopify_secret or self.shopify_notifications_secret or self.woocommerce_secret)

    def origins(self) -> set[str]:
        return set(filter(None, self.allowed_origins.split(",")))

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


class DemoSettings(Settings):
    """Only `buyagain demo` makes these, so that no variable can turn on its storefront, which signs any token."""

    @classmethod
    def of(cls, settings: Settings, folder: Path) -> Self:
        own = {
            "database_url": f"sqlite:///{folder / 'buyagain.db'}",
            "redis_url": None,
            "models_dir": folder / "models",
        }
        # A token that was signed with the configured secret would also be good at the real shop.
        return cls.model_validate(settings.model_dump() | own | {"token_secret": secrets.token_hex(32)})

    @property
    def has_store(self) -> bool:
        """Its page could not get tokens without holding a key."""
        return not self.api_keys


def _origin_of(text: str) -> str:
    match = _ORIGIN.fullmatch(text.lower())
    if not match:
        raise ValueError(f"{text!r} is not an origin such as https://shop.example. It is in ASCII, with no path or *.")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == _DEFAULT_PORTS[scheme] else port}"


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        variable = f"BUYAGAIN_{str(first['loc'][0]).upper()}"
        raise InputError(f"{variable}: {first['msg'].removeprefix('Value error, ')}") from None
