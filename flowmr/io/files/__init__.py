"""Finding input files, and reading their bytes."""
