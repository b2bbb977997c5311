"""The engine for small, wholly native jobs. It has no worker and no event loop."""
