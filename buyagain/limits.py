"""The sizes past which input is refused. docs/api.md states them."""

MAX_ID_LENGTH = 200
MAX_NAME_LENGTH = 1_000
MAX_ORDER_LINES = 5_000
MAX_AMOUNT = 1e9  # This applies to a quantity and to a price.
MAX_BASKET = 500
MAX_EXCLUDED = 1_000
MAX_SUGGESTIONS = 100
MAX_BATCH = 1_000
MAX_PAGE = 1_000
MAX_BODY_BYTES = 2**20
MAX_HOURS_AHEAD = 24  # An order may be dated this far into the future, since clocks and time zones can be wrong.
