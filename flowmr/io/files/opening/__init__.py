"""Getting at the bytes of a listed file, wherever it is stored and whatever holds it."""
