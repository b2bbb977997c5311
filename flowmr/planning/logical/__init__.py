"""The logical plan: a node for each verb that the user called."""
