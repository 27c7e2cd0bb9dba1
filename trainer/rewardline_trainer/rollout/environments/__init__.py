"""Environments: tools, a user's class, an OpenEnv server, or an unchanged agent."""
