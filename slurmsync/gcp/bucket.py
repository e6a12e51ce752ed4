"""The cluster's folder in Cloud Storage."""

import re
from base64 import b64encode
from hashlib import md5
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google

_FIELDS = "items(name,generation,size,md5Hash,crc32c)"


class Blob(NamedTuple):
    name: str
    generation: str
    size: int
    checksum: str  # Base64 of its MD5, or of its CRC32C if it is a composite object.

    def matches(self, content: bytes) -> bool:
        if len(content) != self.size:
            return False
        is_md5 = len(self.checksum) > 8
        digest = md5(content, usedforsecurity=False).digest() if is_md5 else _crc32c(content)
        return b64encode(digest).decode() == self.checksum


class Bucket:
    """One listing, and the contents exactly as they were when it was made."""

    def __init__(self, google: Google, path: str) -> None:
        parts = re.fullmatch(r"gs://([^/]+)/?(.*?)/*", path)
        if parts is None:
            raise Failure(f"metadata slurm_bucket_path is {path!r}; expected gs://BUCKET/FOLDER")
        self.path, self._google, self._name = path.rstrip("/"), google, parts[1]
        prefix = parts[2] and parts[2] + "/"
        self.blobs: dict[str, Blob] = {}  # By name within the folder.
        for page in google.pages("storage.objects.list", _FIELDS, bucket=self._name, prefix=prefix):
            for item in page.get("items", ()):
                checksum = item.get("md5Hash") or item.get("crc32c", "")
                blob = Blob(item["name"], item["generation"], int(item["size"]), checksum)
                self.blobs[blob.name.removeprefix(prefix)] = blob

    def read(self, name: str) -> bytes:
        blob = self.blobs[name]
        content = self._google.download(
            "storage.objects.get", bucket=self._name, object=blob.name, generation=blob.generation
        )
        if not blob.matches(content):
            raise Failure(f"{self.path}/{name} arrived damaged: its checksum differs")
        return content


def _crc32c(content: bytes) -> bytes:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ (entry & 1) * 0x82F63B78 for entry in table]
    crc = 0xFFFFFFFF
    for byte in content:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "big")
