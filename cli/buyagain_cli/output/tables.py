"""Prints a table of figures."""


def print_table(first_title: str, titles: list[str], rows: dict[str, list[str]]) -> None:
    """`rows` holds each row's cells by its name, and `first_title` heads the column of names."""
    width = max(len(cell) for cells in (titles, *rows.values()) for cell in cells) + 2
    for name, cells in ((first_title, titles), *rows.items()):
        print(f"{name:<19}" + "".join(cell.rjust(width) for cell in cells))
    print()
