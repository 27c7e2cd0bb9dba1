"""The fork server and its children. Every module they import slows every run, so they import little."""

ROLES = ("candidate", "tests", "compiler")
"""Each has a scratch folder. A program whose tests use files is given theirs."""
