"""A user's package, for module_settings.py."""
