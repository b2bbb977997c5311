"""The back end that evaluates an expression over whole vectors."""
