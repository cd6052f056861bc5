"""The sizes past which input is refused. docs/api.md and docs/your-data.md state them."""

MAX_ID_LENGTH = 200
MAX_NAME_LENGTH = 1_000
MAX_URL_LENGTH = 2_000
MAX_ORDER_LINES = 5_000
MAX_AMOUNT = 1e9  # This applies to a quantity and to a price.
MAX_BASKET = 500
MAX_EXCLUDED = 1_000
MAX_SUGGESTIONS = 100
MAX_BATCH = 1_000
MAX_PAGE = 1_000
MAX_WINDOW_DAYS = 180  # How far ahead an order can be predicted.
MAX_PAUSE_DAYS = 365
MAX_BODY_BYTES = 2**20
MAX_HOURS_AHEAD = 24  # An order may be dated this far into the future, since clocks and time zones can be wrong.

# Of a file to import:
MAX_COLUMNS = 2_000
MAX_NESTING = 64  # Levels of objects and lists in a record.
MAX_ROW_BYTES = 16 * 2**20  # A row of a CSV file.
MAX_WHOLE_BYTES = 2**30  # What has to be held whole: a JSON document, or a workbook or Parquet file in an archive.
MAX_SHEET_CELLS = 50_000_000  # From a sheet's first cell to its last row and column, empty ones too.
MAX_COMPRESSION = 200  # How many times its own size an archive may unpack to,
ANY_COMPRESSION_BYTES = 64 * 2**20  # once it is past this size.
MAX_ARCHIVE_DEPTH = 3  # Archives within archives.
