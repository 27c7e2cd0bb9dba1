"""The client, its chunks and the wire types."""
