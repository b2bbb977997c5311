"""Settings: the values in importable modules that an action's functions may read.

A worker imports a module for itself, so it would miss `config.LIMIT = 0`. As an action starts, the
caller finds the places that the functions can reach (search.py) and freezes what is there
(collect.py). A worker replaces only those of its own values that differ, and puts them back before
the next action (apply.py). So what the caller has not changed, or cannot pickle, stays its own.
"""
