"""Spares the thousands of passes in the tests' own process some work that no test can see.

Every request still goes through Google's client, requests and a socket. A pass in a process of its
own has none of these shortcuts.
"""

import argparse
import os
from functools import lru_cache

import requests
import urllib3
from googleapiclient import discovery

# The result of each depends on nothing but its arguments.
_PURE = [
    (requests.models, "parse_url"),  # Each URL is escaped three times, a character at a time.
    (urllib3.connectionpool, "parse_url"),
    (urllib3.connectionpool, "_encode_target"),
    (discovery, "key2param"),
    (argparse, "_"),  # It looks on the disk for a translation of each phrase.
]


def take():
    for module, name in _PURE:
        if hasattr(module, name):  # Some are private, so another release may lack them.
            setattr(module, name, lru_cache(maxsize=4096)(getattr(module, name)))
    os.fsync = lambda fd: None  # It matters only if the machine loses power.
