"""The import's summary, as a notebook shows it."""

from buyagain.display import html_of, html_table
from buyagain_training.ingest.summary import Summary

_HEADLINE = "customers", "orders", "lines", "products", "first_order", "last_order", "timezone", "returned_lines"


class ImportSummary(Summary):
    """What was read of the orders, and what was left out. It has the fields of `buyagain import --json`."""

    def _repr_html_(self) -> str:
        columns = [
            {"table": table if len(self.columns) > 1 else None, "role": role, "column": ", ".join(names)}
            for table, roles in self.columns.items()
            for role, names in roles.items()
        ]
        if self.unused_columns:
            columns.append({"role": "not used", "column": ", ".join(self.unused_columns)})
        html = html_of({name: getattr(self, name) for name in _HEADLINE}, columns)
        if self.warnings:
            html += html_table("Check this", [{"warning": warning} for warning in self.warnings])
        if self.skipped_by_reason:
            reasons = [{"reason": reason, "rows": rows} for reason, rows in self.skipped_by_reason.items()]
            html += html_table("Rows that were left out", reasons)
        if self.not_goods:
            html += html_table("These do not look like goods", list(map(vars, self.not_goods)))
        return html
