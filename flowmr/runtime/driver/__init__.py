"""The driver: it schedules work, and gives the results to the sink."""
