"""Cloud Storage: one bucket's objects, by generation."""

from base64 import b64encode
from hashlib import md5
from itertools import count

from slurmsync.emulator.protocol import Json, Request, Route, not_found, page


class Storage:
    def __init__(self) -> None:
        self.objects: dict[str, Json] = {}
        self.contents: dict[str, bytes] = {}
        self.has_key = False  # A customer-managed one, which keeps checksums out of listings.
        self._generations = count(1)

    def routes(self) -> dict[str, Route]:
        return {
            "storage.objects.list": Route("GET", "storage/v1/b/{bucket}/o", self._list),
            "storage.objects.get": Route("GET", "storage/v1/b/{bucket}/o/{object}", self._get),
        }

    def put(self, name: str, content: bytes, composite: bool = False) -> None:
        """A composite object has no MD5."""
        self.contents[name] = content
        entry = {"name": name, "generation": str(next(self._generations))}
        entry["size"] = str(len(content))
        if composite:
            entry["crc32c"] = b64encode(_crc32c(content).to_bytes(4, "big")).decode()
        else:
            entry["md5Hash"] = b64encode(md5(content, usedforsecurity=False).digest()).decode()
        self.objects[name] = entry

    def _list(self, request: Request) -> Json:
        prefix, token = request.query.get("prefix", ""), request.query.get("pageToken", "")
        found, more = page(self.objects, token, 1000, lambda item: item["name"].startswith(prefix))
        hidden = ("md5Hash", "crc32c") if self.has_key else ()
        items = [{key: item[key] for key in item if key not in hidden} for item in found.values()]
        return more | ({"items": items} if items else {})

    def _get(self, request: Request) -> Json | bytes:
        name = request.path["object"]
        entry = self.objects.get(name)
        if entry is None or request.query.get("generation") not in (None, entry["generation"]):
            raise not_found(name)
        return self.contents[name] if request.query.get("alt") == "media" else entry


def _crc32c(content: bytes) -> int:
    remainder = 0xFFFFFFFF
    for bit in (byte >> shift & 1 for byte in content for shift in range(8)):
        remainder = remainder >> 1 ^ (0x82F63B78 if (remainder ^ bit) & 1 else 0)
    return remainder ^ 0xFFFFFFFF
