#!/bin/sh
# Exits 0 if a logrotate rule covers LOG, leaving aside /etc/logrotate.d/slurmsync.
# Usage: is-rotated.sh LOG
PATH=$PATH:/usr/sbin:/sbin
config=$(mktemp) || exit 2
trap 'rm -f "$config"' EXIT

printf '%s\n' 'taboopat + slurmsync' 'include /etc/logrotate.conf' >"$config"
logrotate --debug "$config" 2>&1 | grep -qxF "considering log $1"
