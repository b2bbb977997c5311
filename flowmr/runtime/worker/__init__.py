"""The actors in a worker: readers, mappers, partitioners and reducers."""
