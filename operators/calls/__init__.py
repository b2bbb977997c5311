"""Calling a user's function, with no event loop: freezing it, compiling it, and its errors."""
