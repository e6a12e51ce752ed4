#!/bin/sh
# Run in new mount and process namespaces: makes the root a throwaway overlay of this machine,
# prints "ready", and lasts until its input closes. What was written is under /run/layers/changes.
# Usage: sandbox.sh EMPTY_FOLDER SHARED_FOLDER [READ_ONLY_FOLDER...]
set -eu
layers=$1 shared=$2 root=$1/root
shift 2

mount -t tmpfs -o mode=755 tmpfs "$layers"
mkdir "$layers/changes" "$layers/work" "$root"
mount -t overlay -o "lowerdir=/,upperdir=$layers/changes,workdir=$layers/work" overlay "$root"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/dev/shm"
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mkdir "$root/run/layers" "$root/run/machine"
mount --bind "$layers" "$root/run/layers"

mkdir -p "$root$shared"
mount --bind "$shared" "$root$shared"
for folder in "$@"; do
  # The overlay shows neither /tmp nor other file systems.
  if [ -z "$(ls -A "$root$folder" 2>/dev/null)" ]; then
    mkdir -p "$root$folder"
    mount --bind -o ro "$folder" "$root$folder"
  fi
done

cd "$root"
pivot_root . run/machine
umount --lazy /run/machine
echo ready
# A shell, not cat alone: as process 1 it must collect the orphans.
cat >/dev/null
exit
