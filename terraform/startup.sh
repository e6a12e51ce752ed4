#!/bin/bash
# A start-up script that installs slurmsync on a new controller or login node.
# It needs no internet: all comes from the file that scripts/bundle made, in a bucket.
# The Terraform module fills in these two. Without the module, edit them in a copy.
BUNDLE=${SLURMSYNC_BUNDLE:-gs://YOUR-BUCKET/slurmsync.tar.gz}
TIME_LIMIT=${SLURMSYNC_TIME_LIMIT:-180}

PROGRAM=/usr/local/bin/slurmsync
UNITS=/etc/systemd/system

fail() {
  echo "$*" >&2
  exit 1
}

download() {
  local metadata=http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1
  local storage=${CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE:-https://storage.googleapis.com/storage/v1/}
  local path=${BUNDLE#gs://}
  local object=${path#*/}
  # A connection that stalls is dropped early, so that there is time for another.
  local curl=(curl -fsS --retry 5 --connect-timeout 10 --speed-limit 10000 --speed-time 15)

  "${curl[@]}" --noproxy '*' -H Metadata-Flavor:Google -o token \
    "$metadata/instance/service-accounts/default/token" ||
    fail "The metadata server gave no token. Does this VM have a service account?"
  # The token goes through a pipe, since every user can read a command line.
  sed -E 's/.*"access_token": *"([^"]+)".*/header = "Authorization: Bearer \1"/' token |
    "${curl[@]}" -K - -o bundle "${storage}b/${path%%/*}/o/${object//\//%2F}?alt=media" ||
    fail "Could not download $BUNDLE. This VM's account needs roles/storage.objectViewer there."
}

# Prints the first Python of the bundle's version that can run Ansible.
find_python() {
  local version=$1 folders=(/usr/bin /usr/local/bin /slurm/python/venv/bin) folder python error
  local problem=
  for folder in "${folders[@]}"; do
    python=$folder/python$version
    [ -x "$python" ] || continue
    # A Python that was built from source may lack ctypes, without which Ansible crashes.
    if error=$("$python" -c 'import ctypes, ensurepip, venv' 2>&1); then
      echo "$python"
      return
    fi
    problem="$python cannot run Ansible (${error##*$'\n'})."
  done
  local others
  others=$(find "${folders[@]}" -maxdepth 1 -name 'python3.1[0-9]' 2>/dev/null | xargs)
  fail "${problem:-The bundle is for Python $version, which this host lacks.}" \
    "Pythons of 3.10 or later here: ${others:-none}." \
    "Make the bundle for another of those, or run the playbook from another machine."
}

install_bundle() {
  set -euo pipefail
  echo "Downloading $BUNDLE"
  download
  tar -xzf bundle --no-same-owner && [ -e python-version ] ||
    fail "$BUNDLE is not a file that scripts/bundle made."
  python=$(find_python "$(cat python-version)")

  echo "Installing Ansible for $python"
  export PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD/wheels LC_ALL=C.UTF-8 ANSIBLE_HOME=$PWD/home
  "$python" -m venv venv
  venv/bin/pip install -q --no-compile ansible-core

  # The images have no cron. Later variables win, so yours may choose another scheduler.
  variables=(-e slurmsync_scheduler=timer)
  [ ! -e variables.yml ] || variables+=(-e @variables.yml)
  # With exec, so that at the time limit Ansible is waited for while it ends its workers.
  exec venv/bin/ansible-playbook -i localhost, -c local ansible/playbook.yml "${variables[@]}" \
    -e "slurmsync_source=$(echo "$PWD"/wheels/slurmsync-*.whl)" -e "slurmsync_python=$python"
}

install_in_time() {
  local folder status
  folder=$(mktemp -d) || return
  # Into a file, since the setup would wait for any process that still held its pipe.
  (
    cd "$folder" || exit
    export BUNDLE
    export -f fail download find_python install_bundle
    exec timeout --kill-after=5 "$TIME_LIMIT" bash -c install_bundle
  ) </dev/null >"$folder/log" 2>&1
  status=$?
  cat "$folder/log"
  rm -rf "$folder"
  case $status in 124 | 137) echo "Gave up after $TIME_LIMIT s." >&2 ;; esac
  return $status
}

systemd() {
  timeout --kill-after=1 5 systemctl "$@" </dev/null &>/dev/null
}

# The playbook may have stopped half-way through the switch. The drop-ins hold the original back
# only while the program exists.
undo_switch() {
  [ -L $PROGRAM ] || return 0
  rm -f $PROGRAM /etc/cron.d/slurmsync
  for unit in slurmsync.timer slurmsync-watch.service; do
    [ -e $UNITS/$unit ] || continue
    systemd disable $unit
    systemd stop --no-block $unit
  done
  # A login node's setup starts the original before this script.
  [ ! -e /opt/slurmsync/slurmcmd-timer-was-running ] || systemd start slurmcmd.timer
}

[ -e $PROGRAM ] && was_installed=true || was_installed=false
if install_in_time; then
  # A controller's setup would start the original's timer only later, so a roll-back must.
  [ ! -e $UNITS/slurmcmd.timer.d/slurmsync.conf ] || touch /opt/slurmsync/slurmcmd-timer-was-running
elif $was_installed; then
  echo "The bundle is NOT installed, so the slurmsync that this host had stays." >&2
else
  undo_switch
  echo "slurmsync is NOT installed, so the original is in charge." >&2
fi
# A start-up script that fails ends the cluster's setup.
exit 0
