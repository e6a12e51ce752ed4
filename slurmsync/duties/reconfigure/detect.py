"""Notices a changed config in the bucket."""

from slurmsync.config.installation import Installation
from slurmsync.config.layouts import MAIN, config_hash, parts_among
from slurmsync.duties.readers import Readers
from slurmsync.errors import Failure
from slurmsync.files import read_if_present


def new_hash(readers: Readers) -> str:
    """That of the bucket's config, unless it is the one that is applied."""
    if readers.cluster.hybrid or (bucket := readers.bucket) is None:
        return ""
    if MAIN not in bucket.blobs:
        raise Failure(f"{bucket.path}/{MAIN} does not exist")
    if parts_among(bucket.blobs):  # The first split configs had no key that gives them away.
        readers.adopt(readers.cluster._replace(split=True))
    # A single-file bucket has no parts, so this is its hash too.
    digest = config_hash(bucket.blobs, bucket.checksum, True, readers.metadata.role == "controller")
    return "" if is_applied(readers.installation, digest) else digest


def is_applied(installation: Installation, digest: str) -> bool:
    stored = read_if_present(installation.hash_path) or b""
    return stored.strip() == digest.encode() and installation.config_path.exists()
