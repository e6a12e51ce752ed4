"""The cluster's folder in Cloud Storage."""

import re
from base64 import b64encode
from hashlib import md5
from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google
from slurmsync.gcp.state import Checksums

_FIELDS = "items(name,generation,size,md5Hash,crc32c)"


class Blob(NamedTuple):
    name: str
    generation: str
    size: int
    md5: str  # As listed, like the next. A composite object has none, and one under a key neither.
    crc32c: str


class Bucket:
    """One listing, and the contents exactly as they were when it was made."""

    def __init__(self, google: Google, path: str, known: dict[str, Checksums]) -> None:
        """`known` has the checksums that earlier passes had to ask for, and is kept up to date."""
        parts = re.fullmatch(r"gs://([^/]+)/?(.*?)/*", path)
        if parts is None:
            raise Failure(f"metadata slurm_bucket_path is {path!r}; expected gs://BUCKET/FOLDER")
        self.path = path.rstrip("/")
        self._google = google
        self._known = known
        self._name, folder = parts.groups()
        prefix = f"{folder}/" if folder else ""
        self.blobs: dict[str, Blob] = {}  # By name within the folder.
        for page in google.pages("storage.objects.list", _FIELDS, bucket=self._name, prefix=prefix):
            for item in page.get("items", ()):
                sums = item.get("md5Hash", ""), item.get("crc32c", "")
                blob = Blob(item["name"], item["generation"], int(item["size"]), *sums)
                self.blobs[blob.name.removeprefix(prefix)] = blob
        for name in list(known):
            if name not in self.blobs or known[name].generation != self.blobs[name].generation:
                del known[name]

    def checksum(self, name: str) -> str:
        """The checksum that the original takes for the config's hash. It may be empty."""
        return self._checksums(name).md5 or self.blobs[name].crc32c

    def matches(self, name: str, content: bytes) -> bool:
        sums = self._checksums(name)
        if expected := sums.md5 or sums.downloaded:
            return _md5(content) == expected
        return len(content) == self.blobs[name].size and _crc32c(content) == sums.crc32c

    def read(self, name: str) -> bytes:
        sums = self._checksums(name)
        content = self._google.download("storage.objects.get", **self._which(name))
        if not (sums.md5 or sums.crc32c) and len(content) == self.blobs[name].size:
            self._known[name] = sums._replace(downloaded=_md5(content))
        if not self.matches(name, content):
            raise Failure(f"{self.path}/{name} arrived damaged: its checksum differs")
        return content

    def _checksums(self, name: str) -> Checksums:
        blob = self.blobs[name]
        if blob.md5:
            return Checksums(blob.generation, blob.md5)
        if name not in self._known:  # This read goes through the key service, so it is kept.
            reply = self._google.call(
                "storage.objects.get", fields="md5Hash,crc32c", **self._which(name)
            )
            sums = reply.get("md5Hash", ""), reply.get("crc32c", blob.crc32c)
            self._known[name] = Checksums(blob.generation, *sums)
        return self._known[name]

    def _which(self, name: str) -> dict[str, str]:
        blob = self.blobs[name]
        return {"bucket": self._name, "object": blob.name, "generation": blob.generation}


def _md5(content: bytes) -> str:
    return b64encode(md5(content, usedforsecurity=False).digest()).decode()


def _crc32c(content: bytes) -> str:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ (entry & 1) * 0x82F63B78 for entry in table]
    crc = 0xFFFFFFFF
    for byte in content:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    return b64encode((crc ^ 0xFFFFFFFF).to_bytes(4, "big")).decode()
