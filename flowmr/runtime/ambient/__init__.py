"""Gives a worker the ambient state of the caller's interpreter, and sends its effects back.

caller_end      takes an action's `AmbientState`, and acts on the workers' events
worker_end      applies that state in a worker
settings        the table of settings, such as the decimal context and the recursion limit
random_streams  a stream of its own for each worker, from each of the caller's generators
imports         keeps a worker's import of a module from repeating what it did in the caller
events          sends the caller what `logs`, `warned` and `printed` catch in a worker
"""
