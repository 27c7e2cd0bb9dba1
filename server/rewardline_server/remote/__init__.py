"""Calls to other servers, such as a judge."""
