"""Refuses every address but loopback. The tests put it on PYTHONPATH, so children have it too."""

import os
import sys


def refuse_other_addresses(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "::1") and not str(host).startswith("127."):
        # Written down too, since the code under test may swallow the error.
        with open(os.environ["SLURMSYNC_TEST_STRAYS"], "a") as strays:
            print(host, file=strays)
        raise PermissionError(f"the tests may not contact {host}")


sys.addaudithook(refuse_other_addresses)
