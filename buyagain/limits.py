"""The sizes past which input is refused. docs/api.md states them."""

MAX_ID_LENGTH = 200
MAX_ORDER_LINES = 5_000
MAX_BASKET = 500
MAX_SIMILAR = 100
MAX_BATCH = 10_000
MAX_BODY_BYTES = 4 * 2**20
