"""Notices a changed config in the bucket."""

from slurmsync.config.layouts import MAIN, config_hash, parts_among
from slurmsync.errors import Failure
from slurmsync.files import read_if_present
from slurmsync.reading.readers import Readers


def new_hash(readers: Readers) -> str:
    """That of the bucket's config, unless it is the one that is applied."""
    if readers.cluster.hybrid or (bucket := readers.bucket) is None:
        return ""
    if MAIN not in bucket.blobs:
        raise Failure(f"{bucket.path}/{MAIN} does not exist")
    if parts_among(bucket.blobs) and not readers.cluster.split:
        # The first split configs had no key that gives them away.
        readers.adopt(readers.cluster._replace(split=True))
    # A single-file bucket has no parts, so this is its hash too.
    digest = config_hash(bucket.blobs, bucket.checksum, True, readers.metadata.role == "controller")
    return "" if is_applied(readers, digest) else digest


def is_applied(readers: Readers, digest: str) -> bool:
    stored = read_if_present(readers.installation.hash_path) or b""
    is_whole = readers.installation.config_path.exists() and not readers.config_damage
    return is_whole and stored.strip() == digest.encode()
