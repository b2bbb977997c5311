"""The `ray` engine.

Ray is imported inside functions: it reads variables on import that `connection.py` must set first.
"""
