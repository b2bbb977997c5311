"""What runs inside a worker process: its lanes, and the thread that obeys the driver."""
