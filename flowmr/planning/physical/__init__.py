"""The physical plan: stages, exchanges, and what is materialised between them."""
