"""Models behind a batcher, each in a process of its own. Only `files` and `batcher` load without torch."""
