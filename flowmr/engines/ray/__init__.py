"""The `ray` engine. Ray is imported inside functions, since `connection` must come first."""
