"""The DuckDB behind `sql`: its tables, its query and its results."""
