#!/bin/bash
# A start-up script for the controller, which puts slurmsync back when terraform makes that anew.
# It needs no internet: all comes from the file that scripts/bundle made, in a bucket.
BUNDLE=${SLURMSYNC_BUNDLE:-gs://YOUR-BUCKET/slurmsync.tar.gz}

install() (
  set -euo pipefail
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  cd "$folder"

  metadata=http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1
  storage=${CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE:-https://storage.googleapis.com/storage/v1/}
  path=${BUNDLE#gs://} && object=${path#*/}
  # The token goes through a pipe, since every user can read a command line.
  curl -fsS --retry 5 -H Metadata-Flavor:Google "$metadata/instance/service-accounts/default/token" |
    sed -E 's/.*"access_token": *"([^"]+)".*/header = "Authorization: Bearer \1"/' |
    curl -fsS --retry 5 -K - -o bundle "${storage}b/${path%%/*}/o/${object//\//%2F}?alt=media"
  tar -xzf bundle --no-same-owner

  version=$(cat python-version)
  python=$(PATH=/usr/bin:/usr/local/bin:/slurm/python/venv/bin command -v "python$version") ||
    { echo "The bundle is for Python $version, which this host lacks." >&2 && exit 1; }
  export PIP_NO_INDEX=1 PIP_FIND_LINKS=$folder/wheels LC_ALL=C.UTF-8 ANSIBLE_HOME=$folder/home
  "$python" -m venv venv
  venv/bin/pip install -q --no-compile ansible-core

  # The images have no cron. Later variables win, so yours may choose another scheduler.
  variables=(-e slurmsync_scheduler=timer)
  [ ! -e variables.yml ] || variables+=(-e @variables.yml)
  venv/bin/ansible-playbook -i localhost, -c local ansible/playbook.yml "${variables[@]}" \
    -e "slurmsync_source=$(echo "$folder"/wheels/slurmsync-*.whl)" -e "slurmsync_python=$python" \
    </dev/null 2>&1 | cat

  # The cluster's setup would start the original's timer only later, so a roll-back must.
  [ ! -e /etc/systemd/system/slurmcmd.timer.d/slurmsync.conf ] ||
    touch /opt/slurmsync/slurmcmd-timer-was-running
)

# A start-up script that fails ends the cluster's setup. Without slurmsync, the original runs.
install
[ $? = 0 ] || echo "slurmsync is NOT installed, so the original is in charge." >&2
