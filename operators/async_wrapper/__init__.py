"""Running synchronous operators on the event loop: awaited calls, threads and limits."""
