"""The one place that decides what is reasoning, what is final text and what is a tool call."""
