"""The run format: a trainer's output, or a recording that the service made."""
