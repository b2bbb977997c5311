"""Converting between records and Arrow, for `from_arrow`, `to_arrow` and Parquet."""
