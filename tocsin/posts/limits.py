"""Size limits that bound the memory used to read an input file."""

MAX_RECORD_BYTES = 16 << 20
MAX_TEXT_BYTES = 128 << 10
MAX_TABLE_BYTES = 256 << 20  # for labels and catalogs, which are loaded into memory
MAX_COLUMNS = 16_384  # as in Excel
MAX_BATCH_CELLS = 4 << 20
MAX_BLOCK_LINES = 1 << 17  # A 1-byte line takes hundreds of bytes as a row or a reject.
MAX_UNSTREAMED_BYTES, MAX_UNSTREAMED_LABEL = 1 << 30, "1 GiB"  # for input that cannot be streamed
TOO_LARGE_MESSAGE = (
    f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB. "
    "If it holds many posts, save them one on each line"
)
TABLE_TOO_LARGE_MESSAGE = f"larger than the limit of {MAX_TABLE_BYTES >> 20} MiB. Split it"
