"""A model together with the orders that it predicts from."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property, wraps
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar, Unpack, cast

import lightgbm as lgb
import numpy as np
import orjson
import polars as pl

from buyagain import schemas
from buyagain.bundle.contents import Bundle
from buyagain.bundle.registry import ModelRegistry
from buyagain.bundle.storage import MANIFEST, read_bundle
from buyagain.chunks import in_chunks
from buyagain.client.arguments import IdKind, by_name, with_ids
from buyagain.client.calls import Filters, Options, ProductFields, with_filter_lists
from buyagain.clock import to_engine_time
from buyagain.display import Results
from buyagain.engine.history import unpack
from buyagain.engine.reorder.columns import Clock
from buyagain.engine.reorder.features import candidate_features
from buyagain.errors import BundleError, InputError, NotFoundError
from buyagain.ids import as_id, as_ids, as_imported, stored_id
from buyagain.inference import listings, suggestions
from buyagain.inference.audiences import Audience
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.due import due
from buyagain.inference.predictor import PredictionRequest, Predictor
from buyagain.inference.search import search_products
from buyagain.inference.silence import SalesWatch
from buyagain.limits import MAX_BATCH
from buyagain.store.live import NewOrder, Writer
from buyagain_training.audiences.tables import audience_table
from buyagain_training.basket_tables import basket_table
from buyagain_training.evaluation.scoring import MODEL
from buyagain_training.library.contributions import contributions_of
from buyagain_training.library.frames import Frame, as_kind
from buyagain_training.library.shop import ImportOptions, Shop, as_time, import_orders, library_call, preset_named
from buyagain_training.pipeline import fit_bundle

Id = str | int | float
Time = object  # A datetime, a date, or ISO 8601 text. Without an offset it is on the shop's clock.
Query = TypeVar("Query", bound=schemas.Filters)
Method = TypeVar("Method", bound=Callable[..., Any])


def fit(
    orders: object, preset: str = "default", *, progress: bool = False, **options: Unpack[ImportOptions]
) -> "Model":
    """Trains a model, as `buyagain import` and `buyagain train` would, and writes nothing.

    `orders` is a pandas or polars frame with a row for each product in each order, a path, or a list of those.
    Columns are recognised by name; `columns={"customer": "Kunde"}` corrects that.
    """
    with library_call(progress):
        settings = preset_named(preset)
        shop = import_orders(orders, options)
        dataset, settings = shop.dataset(settings)
        return Model(fit_bundle(dataset, settings).bundle, shop)


def load(path: str | os.PathLike[str], orders: object, **options: Unpack[ImportOptions]) -> "Model":
    """Loads the active model of a models folder, or one bundle's folder, to predict from these orders.

    They are read in the time zone that the model was trained in, unless `timezone` gives another.
    """
    if not isinstance(path, str | os.PathLike) or not (folder := Path(path).expanduser()).is_dir():
        given = path if isinstance(path, str | os.PathLike) else f"a {type(path).__name__}"
        raise BundleError(f"`load` takes a model's folder and then the orders, and {given} is not a folder")
    with library_call():
        bundle = read_bundle(folder) if (folder / MANIFEST).exists() else ModelRegistry(folder).load_active()
        if bundle.manifest.timezone and not options.get("timezone"):
            options["timezone"] = bundle.manifest.timezone
        shop = import_orders(orders, options)
        if bundle.manifest.traits.clock != Clock.sequence and shop.database.shop().calendar == "sequence":
            raise InputError(
                "the model was trained on orders with dates, and these have none. "
                "Name their column with --column date=NAME, or fit a model on these orders."
            )
        return Model(bundle, shop)


def _answering(method: Method) -> Method:
    """Makes a method of `Model` read its ids as the clients do, and word its failures for the library."""

    @wraps(method)
    def wrapped(model: "Model", /, *positional: object, **keywords: object) -> object:
        with library_call():
            return method(**with_ids(by_name(method, (model, *positional), keywords), model._respell))

    return cast(Method, wrapped)


def _query(schema: type[Query], /, **fields: object) -> Query:
    return schema.model_validate(with_filter_lists(fields))


def _if_given(limit: int | None) -> dict[str, int]:
    return {} if limit is None else {"limit": limit}


class Model:
    """Made by `fit` or `load`. It answers as a service would, with the client's methods and result types."""

    def __init__(self, bundle: Bundle, shop: Shop) -> None:
        self._bundle, self._shop, self._database = bundle, shop, shop.database
        self._sales = SalesWatch(shop.database)
        self._sales.reload()
        self._predictor = Predictor(bundle, Catalogue(), None, self._sales.silence)
        self._catalogue_version = -1
        self._refresh_catalogue()
        self.summary = shop.summary  # What was read of the orders, and what was left out.

    def __repr__(self) -> str:
        return f"<buyagain.Model {self._description()}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model cannot be pickled or copied. Use `model.save` and `buyagain.load`.")

    def _repr_html_(self) -> str:
        return self.model()._repr_html_() + self.summary._repr_html_()

    @property
    def scores(self) -> Frame:
        """A row for each method, with its scores on the orders that training held out."""
        rows = [{"method": name, **scores} for name, scores in self._bundle.manifest.scores.items()]
        return as_kind(pl.DataFrame(rows), self._shop.kind)

    @property
    def rejected(self) -> Frame:
        """The rows that were left out, each with its number, counted from 1, and the reason."""
        return as_kind(self._shop.rejected, self._shop.kind)

    @library_call()
    def save(self, folder: str | os.PathLike[str] = "models") -> Path:
        """Adds the model to a models folder and activates it, so that `buyagain serve` takes it. It holds no orders."""
        registry = ModelRegistry(Path(folder).expanduser())
        if registry.folder.is_file():
            raise InputError(f"{registry.folder} is a file. A model is saved into a folder, such as 'models'.")
        if self._bundle.name not in registry.versions():
            registry.add(self._bundle)
        registry.activate(self._bundle.name)
        return registry.folder / self._bundle.name

    @_answering
    def predict(
        self,
        at: Time = None,
        *,
        users: Iterable[Id] | None = None,
        exclude: Sequence[Id] = (),
        **options: Unpack[Options],
    ) -> Frame:
        """The baskets of all customers, or of `users`, with the columns of `buyagain export`."""
        query = _query(schemas.BasketQuery, **options, at=as_time(at or datetime.now(UTC)), exclude=as_ids(exclude))
        if users is None:
            chunks: Iterable[list[str]] = self._database.customers_in_chunks(MAX_BATCH)
        else:
            distinct = {stored_id(user_id): user_id for user_id in as_ids(users)}
            chunks = in_chunks(list(distinct.values()), MAX_BATCH)
        tables = [basket_table([], query)]  # This gives an empty result its columns.
        for user_ids in chunks:
            requests = [PredictionRequest(user_id, query.at, query.exclude) for user_id in user_ids]
            tables.append(basket_table(self._baskets(requests, query), query))
        return as_kind(pl.concat(tables), self._shop.kind)

    @_answering
    def contributions(self, user_id: Id, product_id: Id, *, at: Time = None) -> Frame:
        """What drove the probability that the customer buys this product again.

        Each row is a feature, with its `contribution` in log-odds. Together they add up to the probability's log-odds.
        A substitute has the probability of the product that it replaces, so ask about its `substitute_for`.
        """
        request = self._request(user_id, schemas.SuggestionQuery.model_validate({"at": as_time(at)}))
        history = self._history(request.user_id)
        time, offset = self._predictor.time_of(request, history)
        keys, rows = candidate_features(self._predictor.goods_in(history), time, offset, self._predictor.tables)
        key = self._predictor.catalogue.key_of(as_id(product_id))
        if self._predictor.is_left_out(key):
            raise NotFoundError(f"product {product_id!r} is not recommendable, so the model gives it no probability")
        matches = np.flatnonzero(keys == key)
        if not len(matches):
            raise NotFoundError(
                f"customer {request.user_id!r} had not bought {product_id!r} by then, and only reorders have "
                "contributions. For a substitute, ask about its `substitute_for`."
            )
        return as_kind(contributions_of(self._booster, rows[matches[0]]), self._shop.kind)

    @_answering
    def next_basket(
        self, user_id: Id, *, at: Time = None, exclude: Sequence[Id] = (), **options: Unpack[Options]
    ) -> schemas.Basket:
        """The customer's basket if they order at `at`, or now."""
        query = _query(schemas.BasketQuery, **options, at=as_time(at), exclude=as_ids(exclude))
        return schemas.Basket.model_validate(self._baskets([self._request(user_id, query)], query)[0])

    @_answering
    def next_baskets(
        self, requests: Iterable[schemas.BasketRequest | Id], **options: Unpack[Options]
    ) -> list[schemas.Basket]:
        """The basket for each request or customer id, in the same order."""
        prediction_requests = [PredictionRequest.of(schemas.BasketRequest.model_validate(one)) for one in requests]
        baskets = self._baskets(prediction_requests, _query(schemas.BasketOptions, **options))
        return Results(map(schemas.Basket.model_validate, baskets))

    @_answering
    def due(
        self,
        user_id: Id,
        *,
        within: int | None = None,
        at: Time = None,
        limit: int | None = None,
        exclude: Sequence[Id] = (),
        **filters: Unpack[Filters],
    ) -> schemas.Due:
        """Whether the customer will order in the next `within` days, 7 by default, and what they will buy."""
        window = {} if within is None else {"within": within}
        query = _query(schemas.DueQuery, **filters, **window, at=as_time(at), limit=limit, exclude=as_ids(exclude))
        request = PredictionRequest(as_id(user_id), query.at, query.exclude)
        return schemas.Due.model_validate(due(self._predictor, request, self._history(request.user_id), query))

    @_answering
    def audience(
        self,
        audience: Literal["due", "quiet"] = "due",
        *,
        within: int = 7,
        at: Time = None,
        customers: int | None = None,
        limit: int = 5,
        **filters: Unpack[Filters],
    ) -> Frame:
        """The list that `buyagain export --audience` writes, without contacts or a pause."""
        options = {"audience": audience, "within": within, "customers": customers, "limit": limit}
        query = _query(schemas.AudienceQuery, **filters, **options, at=as_time(at))
        chosen = Audience(self._predictor, query, *to_engine_time(query.at, self._predictor.zone))
        members = chosen.best(starmap(chosen.member, self._database.all_histories()))
        return as_kind(audience_table(members, query.limit, self._predictor.version), self._shop.kind)

    @_answering
    def discover(
        self,
        user_id: Id,
        *,
        at: Time = None,
        limit: int | None = None,
        exclude: Sequence[Id] = (),
        **filters: Unpack[Filters],
    ) -> schemas.Discoveries:
        """Products to try for the first time."""
        query = _query(schemas.SuggestionQuery, **filters, at=as_time(at), limit=limit, exclude=as_ids(exclude))
        request = self._request(user_id, query)
        answer = suggestions.discover(self._predictor, request, self._history(request.user_id), query)
        return schemas.Discoveries.model_validate(answer)

    @_answering
    def cart_next(
        self,
        user_id: Id | None,
        items: Iterable[schemas.OrderItem | Id],
        *,
        checkout: bool = False,
        at: Time = None,
        limit: int | None = None,
        exclude: Sequence[Id] = (),
        **filters: Unpack[Filters],
    ) -> schemas.CartSuggestions:
        """What is added next, or was forgotten. `items` is in the order of adding. A `user_id` of None is a visitor."""
        query = _query(
            schemas.CartQuery, **filters, at=as_time(at), limit=limit, exclude=as_ids(exclude), checkout=checkout
        )
        request = PredictionRequest("" if user_id is None else as_id(user_id), query.at, query.exclude)
        lines = schemas.CartContents.model_validate({"items": items}).items
        cart = list(map(self._predictor.catalogue.id_in_cart, lines))
        answer = suggestions.next_in_cart(self._predictor, request, self._history(request.user_id), cart, query)
        return schemas.CartSuggestions.model_validate(answer)

    @_answering
    def similar(
        self, product_id: Id, *, limit: int | None = None, exclude: Sequence[Id] = (), **filters: Unpack[Filters]
    ) -> schemas.SimilarProducts:
        """Products to buy instead. Raises `NotFoundError` for an unknown product."""
        query = _query(schemas.ListQuery, **filters, limit=limit, exclude=as_ids(exclude))
        answer = suggestions.similar(self._predictor, as_id(product_id), query)
        return schemas.SimilarProducts.model_validate(answer)

    @_answering
    def bought_with(
        self, product_id: Id, *, limit: int | None = None, exclude: Sequence[Id] = (), **filters: Unpack[Filters]
    ) -> schemas.BoughtWith:
        """Association rules from the product. Raises `NotFoundError` for an unknown one."""
        query = _query(schemas.ListQuery, **filters, limit=limit, exclude=as_ids(exclude))
        answer = suggestions.bought_with(self._predictor, as_id(product_id), query)
        return schemas.BoughtWith.model_validate(answer)

    @_answering
    def orders(self, user_id: Id) -> list[schemas.StoredOrder]:
        """The whole history, newest first."""
        rows = self._database.latest_orders(stored_id(as_id(user_id)), 0, 2**31)
        orders = [
            listings.stored_order(self._predictor.catalogue, order_id, unpack(packed)) for order_id, packed in rows
        ]
        # They go through JSON, as they would over HTTP, which turns an unknown price into None.
        as_json = (orjson.dumps(order, option=orjson.OPT_SERIALIZE_NUMPY) for order in orders)
        return Results(map(schemas.StoredOrder.model_validate_json, as_json))

    @_answering
    def find_users(self, prefix: str = "", *, limit: int | None = None) -> list[schemas.Customer]:
        """Customers whose id starts with the prefix."""
        query = schemas.CustomerQuery.model_validate({"prefix": prefix} | _if_given(limit))
        found = self._database.customers_with_prefix(stored_id(query.prefix), query.limit)
        return Results(schemas.Customer(user_id=user_id, orders=orders) for user_id, orders in found)

    @_answering
    def product(self, product_id: Id) -> schemas.Product:
        """Raises `NotFoundError` for an unknown product."""
        return listings.stored_products(self._predictor, [self._predictor.catalogue.key_of(as_id(product_id))])[0]

    @_answering
    def find_products(
        self,
        search: str = "",
        *,
        limit: int | None = None,
        held_back: schemas.HeldBack | None = None,
        **filters: Unpack[Filters],
    ) -> list[schemas.Product]:
        """Products whose id or name matches the search."""
        query = _query(schemas.ProductQuery, **filters, search=search, held_back=held_back, **_if_given(limit))
        *_, found = search_products(self._predictor, listings.keys_by_sales(self._predictor), query)
        return Results(listings.stored_products(self._predictor, found[: query.limit]))

    @_answering
    def put_product(self, product_id: Id, **fields: Unpack[ProductFields]) -> schemas.Product:
        """Changes a product for this object's answers. `save` does not keep it."""
        return self.put_products([{"product_id": as_id(product_id), **fields}])[0]

    @_answering
    def put_products(self, products: Iterable[Mapping[str, Any]]) -> list[schemas.Product]:
        """The same for many. Each has a `product_id`, and any of the fields of `put_product`."""
        updates = list(map(schemas.IdentifiedUpdate.model_validate, products))
        Writer(self._database).put_products([update.stored_fields() for update in updates])
        self._refresh_catalogue()
        keys = [self._predictor.catalogue.key_of(update.product_id) for update in updates]
        return Results(listings.stored_products(self._predictor, keys))

    @_answering
    def put_order(
        self,
        user_id: Id,
        order_id: Id,
        placed_at: Time,
        items: Iterable[schemas.OrderItem | Id],
        *,
        updated_at: Time = None,
    ) -> schemas.OrderReceipt:
        """Adds or replaces an order in this object's histories, to see what would change."""
        fields = {"placed_at": as_time(placed_at), "items": items, "updated_at": as_time(updated_at)}
        ids = {"user_id": as_id(user_id), "order_id": as_id(order_id)}
        if all(order.order_id != ids["order_id"] for order in self.orders(user_id)):
            ids["order_id"] = as_imported(ids["order_id"])
        order = NewOrder.of(ids["user_id"], ids["order_id"], schemas.Order.model_validate(fields), self._predictor.zone)
        status = Writer(self._database).put_order(order).result
        self._refresh_catalogue()
        if status == "created":
            self._sales.poll()
        else:
            self._sales.reload()
        self._predictor.set_silence(self._sales.silence)
        return schemas.OrderReceipt.model_validate({**ids, "status": status})

    def model(self) -> schemas.ActiveModel:
        """The model's version, preset and held-out scores."""
        return listings.active_model(self._bundle.manifest)

    @cached_property
    def _booster(self) -> lgb.Booster:
        return lgb.Booster(model_str=self._bundle.forest_text("reorder"))

    def _refresh_catalogue(self) -> None:
        shop = self._database.shop()
        self._predictor.apply_changes(shop.zone, self._database.products(self._catalogue_version))
        self._catalogue_version = shop.catalogue_version

    def _respell(self, kind: IdKind, text: str) -> str:
        """Text means what it would in an import, unless it is an id as it stands, like "2.0" beside "2.5"."""
        imported = as_imported(text)
        if imported == text:
            return text
        is_stored = text in self._predictor.catalogue.keys if kind == "product" else bool(self._history(text))
        return text if is_stored else imported

    def _request(self, user_id: Id, query: schemas.BasketQuery | schemas.SuggestionQuery) -> PredictionRequest:
        return PredictionRequest(as_id(user_id), query.at, query.exclude)

    def _history(self, user_id: str) -> bytes:
        return self._database.histories([stored_id(user_id)])[0]

    def _baskets(self, requests: list[PredictionRequest], options: schemas.BasketOptions) -> list[dict[str, Any]]:
        histories = self._database.histories([stored_id(request.user_id) for request in requests])
        return [self._predictor.next_basket(*pair, options) for pair in zip(requests, histories, strict=True)]

    def _description(self) -> str:
        manifest, summary = self._bundle.manifest, self.summary
        f1 = manifest.scores.get(MODEL, {}).get("f1")
        parts = [
            f"{manifest.version}, preset {manifest.preset}",
            f"{summary.orders:,} orders of {summary.customers:,} customers",
        ]
        parts += [f"{rows:,} rows left out ({reason})" for reason, rows in summary.skipped_by_reason.items()]
        if f1 is not None:
            parts.append(f"held-out F1 {f1:.3f}")
        return "; ".join(parts)
