"""What `import` tells its user."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from buyagain_cli.output.words import counted
from buyagain_training.ingest.questions import OpenQuestionsError
from buyagain_training.ingest.recognition.readings import Reading
from buyagain_training.ingest.recognition.tables import Tables
from buyagain_training.ingest.sources.shopify_lists import ShopifyList
from buyagain_training.ingest.summary import ExampleItem, ExampleOrder, NonGood, Summary


def tables_in_words(tables: Tables) -> str:
    lines = [line for reading in tables.readings for line in _reading_in_words(reading)]
    lines += [f"{name} is passed over: it does not look like the orders." for name in tables.passed_over]
    return "\n".join(map(_printable, lines))


def _reading_in_words(reading: Reading) -> list[str]:
    layout = f" ({reading.layout.name})" if reading.layout else ""
    lines = [f"{reading.tables[0].name}{layout}:"]
    for role, sources in reading.sources.items():
        names = dict.fromkeys(" + ".join(reading.columns.parts(source)) for source in sources)
        lines.append(f"  {role:<11} {', or else '.join(names)}")
    if reading.remembered:
        lines.append(f"  As in an earlier import: {shlex.join(reading.remembered)}")
    return lines + [f"{table.name}{layout}, the same way" for table in reading.tables[1:]]


def questions_in_words(error: OpenQuestionsError, command: Sequence[str]) -> str:
    """`command` is the one that was run."""
    answers = [part for question in error.questions for part in question.answer]
    has_gaps = any(re.search("(^|=)(NAME|MEANING|MARK|SEPARATOR)$", part) for part in answers)
    advice = "Fill in the words in capitals, check the rest" if has_gaps else "Check these answers, which are guesses"
    closing = f"Nothing was imported. {advice}, and run this. The next import remembers the answers."
    return f"{error}\n{closing}\n\n    {_printable(shlex.join([*command, *answers]).replace(chr(10), chr(92) + 'n'))}"


def summary_in_words(summary: Summary, dated: bool, rejected: Path | None) -> str:
    customers, orders = counted(summary.customers, "customer"), counted(summary.orders, "order")
    lines = [f"Read {customers}, {orders} and {counted(summary.lines, 'line')}."]
    lines += _contents_in_words(summary) if summary.orders else []
    lines += summary.warnings
    listed = {
        "Ids that several products share, so each goes by its variant or name": summary.shared_product_ids,
        "No column was found for": summary.missing_roles,
        "Columns not used": summary.unused_columns,
    }
    lines += [f"{what}: {_listed(names)}." for what, names in listed.items() if names]
    lines += [f"Left out {counted(rows, 'row')}: {reason}." for reason, rows in summary.skipped_by_reason.items()]
    if summary.returned_lines:
        lines.append(f"Netted {counted(summary.returned_lines, 'returned line')} against earlier purchases.")
    lines += non_goods_in_words(summary.not_goods)
    if rejected:
        lines.append(f"{rejected} lists the rows left out.")
    if dated:
        unknown = "not known, so each time keeps its offset, and one without is taken as UTC. Give --timezone to set it"
        lines.append(f"The shop's time zone is {summary.timezone or unknown}.")
    return "\n".join(map(_printable, lines + _outcomes_in_words(summary)))


def catalogue_in_words(
    products: int, unavailable: int, unused: list[str], non_goods: list[NonGood], dry_run: bool
) -> str:
    lines = [f"Read {counted(products, 'product')}. Unavailable: {unavailable:,}."]
    lines += [_printable(f"Columns not used: {_listed(unused)}.")] if unused else []
    return "\n".join([*lines, *non_goods_in_words(non_goods), *["Dry run: nothing was imported."] * dry_run])


def list_in_words(found: ShopifyList, linked: int | None) -> str:
    """`linked` is None in a dry run."""
    contents = counted(len(found.accounts), "customer") if found.accounts else counted(found.variants, "product")
    text = f"Read {contents} from Shopify's {found.name}."
    if linked is None:
        text += " Dry run: nothing was imported."
    elif found.accounts:
        text += f" Linked {linked:,} to their orders. The others have none yet, or were linked already."
    elif not any(listing.listing_id for listing in found.listings):
        text += " It has no variant ids, which a cart needs. The storefront's products.json has them."
    return _printable(text)


def non_goods_in_words(non_goods: list[NonGood]) -> list[str]:
    """A line for each kind."""
    by_kind = defaultdict(list)
    for one in non_goods:
        by_kind[one.kind].append(
            one.product_id if one.name in (None, one.product_id) else f"{one.name} ({one.product_id})"
        )
    title = 'These are not goods, and are never offered unless a PUT says {"recommendable": true}:'
    lines = [title, *(f"  {kind}: {_listed(names, 8)}" for kind, names in by_kind.items())]
    return list(map(_printable, lines)) if non_goods else []


def _contents_in_words(summary: Summary) -> list[str]:
    span = (
        f", from {summary.first_order[:10]} to {summary.last_order[:10]}"
        if summary.first_order and summary.last_order
        else ""
    )
    largest = f"The largest customer, {_short(summary.largest_customer or '')},"
    return [
        f"They hold {counted(summary.products, 'product')} and {summary.units:,} units{span}.",
        f"{largest} has {summary.largest_customer_share:.1%} of the orders.",
        "Some orders, as they were understood:",
        *(line for order in summary.example_orders for line in _order_in_words(order)),
    ]


def _order_in_words(order: ExampleOrder) -> list[str]:
    when = f", {order.placed_at[:16].replace('T', ' ')}" if order.placed_at else ""
    lines = [f"  order {order.order_id} of {_short(order.user_id)}{when}", *map(_item_in_words, order.items)]
    return lines + [f"    and {order.lines - len(order.items):,} more"] * (order.lines > len(order.items))


def _item_in_words(item: ExampleItem) -> str:
    product = (
        f"{item.name[:60]} ({item.product_id})"
        if item.name not in (None, item.product_id) and item.name
        else item.product_id
    )
    price = "" if item.price is None else f" at {item.price:,.2f}"
    return f"    {item.quantity:,} \N{MULTIPLICATION SIGN} {product}{price}"


def _outcomes_in_words(summary: Summary) -> list[str]:
    counts = {
        "Test orders to predict": summary.orders_to_predict,
        "Stored orders that are now cancelled": summary.cancelled_orders,
        "Orders left out because they were deleted or erased": summary.deleted_orders,
        "Orders left out because a newer version is stored": summary.outdated_orders,
        "Orders without an id that are stored already under another": summary.repeated_orders,
        "Stored orders that moved to another customer or date": summary.moved_orders,
    }
    lines = [f"{what}: {count:,}." for what, count in counts.items() if count]
    if summary.outdated_orders:
        lines.append("If this was to correct an earlier import, take that back first with `buyagain import --undo`.")
    changed = summary.new_or_changed_orders
    return [*lines, "Dry run: nothing was imported." if changed is None else f"New or changed orders: {changed:,}."]


def _listed(names: list[str], most: int = 30) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:90] for name in names[:most]) + more


def _short(customer_id: str) -> str:
    """The hash of an address is long, and its start is enough to find it."""
    return customer_id if len(customer_id) <= 40 else f"{customer_id[:12]}…"


def _printable(line: str) -> str:
    """A file's text must not be able to move the cursor or recolour the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
