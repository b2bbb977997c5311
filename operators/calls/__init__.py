"""Calling a user's function: capturing it, limiting it, and handling its errors."""
