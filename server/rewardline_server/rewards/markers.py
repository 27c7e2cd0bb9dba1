"""Annotations that say what a request may do with a built-in's parameter. Unmarked, it may set it freely."""

from enum import Enum


class Marker(Enum):
    CONFIG_ONLY = "only the config may set it"
    LIMIT = "a request may lower it"


CONFIG_ONLY, LIMIT = Marker.CONFIG_ONLY, Marker.LIMIT
