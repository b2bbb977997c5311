"""Runs a plan: the driver deals out splits, and actors in the workers process them."""
