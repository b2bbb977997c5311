"""Shared-memory rings, bounded queues, and the router between them. They know no operator."""
