"""The options of a run, and where their values come from."""

# A job may run without workers if none of its sources and functions holds more than this.
SMALL_BYTES, SMALL_ITEMS = 1 << 20, 1 << 16
