#!/bin/sh
# Prints, as JSON, the first Python that suits slurmsync and that USER can run, or {}.
# Usage: find-python.sh USER [PYTHON]
user=$1

describe='
import ensurepip, json, sys, venv
if sys.version_info < (3, 10):
    sys.exit(1)
print(json.dumps({"path": sys.executable, "version": sys.version_info[:2]}))
'

if [ -n "$2" ]; then
  set -- "$2"
else
  # The cluster's own comes last, since a new image may move it.
  set -- python3 python3.14 python3.13 python3.12 python3.11 python3.10 \
    /slurm/python/venv/bin/python3
fi

PATH=/usr/bin:/usr/local/bin:/bin:/usr/sbin:/sbin
cd / || exit
for python in "$@"; do
  runuser -u "$user" -- "$python" -c "$describe" 2>/dev/null && exit
done
echo '{}'
