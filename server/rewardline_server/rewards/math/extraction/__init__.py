"""Reads which values a final answer offers, without seeing the gold answer."""
