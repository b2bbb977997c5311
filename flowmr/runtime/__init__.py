"""Runs a physical plan: the driver schedules splits, and actors in the workers process them."""
