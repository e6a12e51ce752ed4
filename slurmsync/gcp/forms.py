"""Forms of request that are worth having, though nobody is known to send them to Google."""

from enum import Enum


class Form(str, Enum):
    """Each has a proven one to fall back on. docs/contributing/requests.md says which."""

    ZONE_FILTER = "a filter by zone"
    INSTANCE_ID = "an instance's id for its name"
    API_VERSION = "the dated API version"
