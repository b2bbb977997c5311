"""Running an action for its caller: on a thread of its own, with signals, stats and warnings."""
