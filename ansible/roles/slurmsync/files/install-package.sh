#!/bin/sh
# Installs the first package of a list that the distribution has.
# Usage: install-package.sh DEBIAN_PACKAGES RED_HAT_PACKAGES
exec 2>&1 </dev/null

if command -v apt-get >/dev/null; then
  packages=$1
  apt-get update -qq
  export DEBIAN_FRONTEND=noninteractive
  # Without Pattern-Only, apt takes an unknown name with a dot for a regular expression.
  set -- apt-get install -y -qq --no-install-recommends \
    -o APT::Cmd::Pattern-Only=true -o DPkg::Lock::Timeout=120
elif command -v dnf >/dev/null; then
  packages=$2
  set -- dnf install -y -q
else
  echo "this host has neither apt-get nor dnf."
  exit 1
fi

for package in $packages; do
  "$@" "$package" && exit 0
done
exit 1
