"""What `import` tells its user."""

from pathlib import Path

from buyagain_cli.output.words import counted
from buyagain_training.ingest.mapping import Mapping
from buyagain_training.ingest.saving import Source, Summary


def mappings_in_words(mappings: list[Mapping], passed_over: list[str]) -> str:
    lines, previous = [], None
    for mapping in mappings:
        kind = f" ({mapping.profile.name})" if mapping.profile.name else ""
        lines.append(f"{mapping.table.name}{kind}{', the same way' if mapping.sources == previous else ':'}")
        if mapping.sources != previous:
            lines += [f"  {role:<11}{', or else '.join(names)}" for role, names in mapping.sources.items()]
        previous = mapping.sources
    return "\n".join(lines + [f"{name} is passed over: it does not look like the orders." for name in passed_over])


def summary_in_words(summary: Summary, source: Source, rejected: Path | None) -> str:
    customers, orders = counted(summary.customers, "customer"), counted(summary.orders, "order")
    lines = [f"Read {customers}, {orders} and {counted(summary.lines, 'line')}."]
    lines += [f"Left out {counted(rows, 'row')}: {reason}." for reason, rows in summary.skipped_by_reason.items()]
    if rejected:
        lines.append(f"{rejected} lists the rows left out.")
    if source.calendar == "dates":
        unknown = "not known, so UTC stands in. Give --timezone to make the files' times agree with the API's"
        lines.append(f"The shop's time zone is {summary.timezone or unknown}.")
    counts = {
        "Test orders to predict": summary.orders_to_predict,
        "Stored orders that are now cancelled": summary.cancelled_orders,
        "Orders left out because they were deleted or erased": summary.deleted_orders,
        "Orders left out because a newer version is stored": summary.outdated_orders,
        "Orders without an id that are stored already under another": summary.repeated_orders,
        "Stored orders that moved to another customer or date": summary.moved_orders,
    }
    lines += [f"{what}: {count:,}." for what, count in counts.items() if count]
    if summary.outdated_orders:
        lines.append("If this was to correct an earlier import, take that back first with `buyagain import --undo`.")
    changed = summary.new_or_changed_orders
    return "\n".join(
        [*lines, "Dry run: nothing was imported." if changed is None else f"New or changed orders: {changed:,}."]
    )
