"""Samples as the service holds them between the request and a worker."""
