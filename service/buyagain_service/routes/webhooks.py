"""The platforms' own webhooks. A signature takes the place of an API key."""

from typing import Annotated

from fastapi import FastAPI, Header, Request, Response

from buyagain.platforms.events import Platform
from buyagain.schemas import EventReceipt
from buyagain_service.app_state import get_state
from buyagain_service.http.encoding import JsonResponse
from buyagain_service.routes.declaring import add_route


async def shopify_webhook(
    request: Request,
    x_shopify_topic: Annotated[str, Header(examples=["orders/updated"])] = "",
    x_shopify_hmac_sha256: Annotated[str, Header()] = "",
) -> Response:
    """Takes an event as Shopify sends it. It is off until BUYAGAIN_SHOPIFY_SECRET is set."""
    return await _receive(request, "shopify", x_shopify_topic, x_shopify_hmac_sha256)


async def woocommerce_webhook(
    request: Request,
    x_wc_webhook_topic: Annotated[str, Header(examples=["order.updated"])] = "",
    x_wc_webhook_signature: Annotated[str, Header()] = "",
) -> Response:
    """Takes an event as WooCommerce sends it. It is off until BUYAGAIN_WOOCOMMERCE_SECRET is set."""
    return await _receive(request, "woocommerce", x_wc_webhook_topic, x_wc_webhook_signature)


async def _receive(request: Request, platform: Platform, topic: str, signature: str) -> Response:
    webhooks = get_state(request).webhooks
    webhooks.check_is_on(platform)
    return JsonResponse({"status": await webhooks.receive(platform, topic, signature, await request.body())})


def add_routes(app: FastAPI) -> None:
    for path, endpoint in (("/webhooks/shopify", shopify_webhook), ("/webhooks/woocommerce", woocommerce_webhook)):
        add_route(app, f"POST {path}", endpoint, EventReceipt, role=None)
        app.state.auth.open_to_all("POST", path)
