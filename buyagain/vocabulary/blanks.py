"""What programs write in place of a value that they do not have."""

BLANKS = ["", "null", "nan", "n/a", "#n/a", "\\n", "<na>", "-"]
A_NAME = "Nan"  # No program writes NaN like this.


def is_blank(text: str) -> bool:
    return text.lower() in BLANKS and text != A_NAME
