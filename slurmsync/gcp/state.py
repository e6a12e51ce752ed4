"""What the clients have found out about Google, so that no pass has to find it out again."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.model.timers import Past


class Checksums(NamedTuple):
    """Of an object in the bucket, in base64."""

    generation: str
    md5: str = ""
    crc32c: str = ""
    downloaded: str = ""  # The MD5 of what came, where Google gives neither.


class Learned(NamedTuple):
    refused_forms: Mapping[str, Past] = {}  # The unproven forms of request that did not work.
    checksums: Mapping[str, Checksums] = {}  # Those that the bucket's listing lacks.
