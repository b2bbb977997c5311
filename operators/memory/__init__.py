"""The memory budget, and the files that hold what does not fit."""
