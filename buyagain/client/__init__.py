"""Typed clients for the service, sync and async, with the same methods.

with Client("http://localhost:8000", api_key="...") as client:
    for item in client.next_basket("1").items:
        print(item.name, item.probability)

Every failure is a `buyagain.errors.BuyagainError`.
"""

from buyagain.client.clients import AsyncClient, Client
from buyagain.experiment_schemas import ExperimentReport
from buyagain.schemas import (
    ActiveModel,
    Activity,
    AudiencePreview,
    Basket,
    BasketRequest,
    BoughtWith,
    CartSuggestions,
    Customer,
    Discoveries,
    Due,
    MergeReceipt,
    OrderItem,
    OrderReceipt,
    Product,
    SimilarProducts,
    Status,
    StoredOrder,
)

__all__ = [
    "ActiveModel",
    "Activity",
    "AsyncClient",
    "AudiencePreview",
    "Basket",
    "BasketRequest",
    "BoughtWith",
    "CartSuggestions",
    "Client",
    "Customer",
    "Discoveries",
    "Due",
    "ExperimentReport",
    "MergeReceipt",
    "OrderItem",
    "OrderReceipt",
    "Product",
    "SimilarProducts",
    "Status",
    "StoredOrder",
]
