"""Sources and sinks, apart from any file format: where bytes come from, and where they go."""
