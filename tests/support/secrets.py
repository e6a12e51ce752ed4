"""A marker to plant where a secret could be, and a search for it."""

import gzip

MARKER = "hunter2"


def holders(site):
    """The site's files that hold the marker, with their modes."""
    found = {}
    for path, stored in site.files().items():
        content = gzip.decompress(stored) if path.suffix == ".gz" else stored
        if MARKER.encode() in content:
            found[str(path.relative_to(site.folder))] = path.stat().st_mode & 0o777
    return found
