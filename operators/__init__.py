"""What the verbs do to batches. Nothing here knows a channel or a process."""
