# shellcheck shell=bash
# Makes and enters a minimal Debian or Ubuntu root.

# The archive that this machine installs its own base system from.
host_mirror() {
  # shellcheck disable=SC2016  # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Component: main' 'Identifier: Packages' \
    "Origin: $(sed -nE 's/^NAME="?(\w+).*/\1/p' /etc/os-release)" | grep -v security | head -n 1
}

# make_root SUITE DIRECTORY: keeps one that is already there.
make_root() {
  [[ ! -e $2/.clean-root ]] || return 0
  if [[ -n $(ls -A "$2" 2>/dev/null) ]]; then
    echo "$2 is not empty, and this script did not make it" >&2
    return 1
  fi
  debootstrap --variant=minbase "$1" "$2" "${MIRROR:-$(host_mirror)}"
  cp /etc/hosts "$2/etc/hosts"
  apt-config dump | grep -i '^Acquire::.*::Proxy' >"$2/etc/apt/apt.conf.d/proxy" || true
  # The root shares this machine's network while it installs, so no package may start a server.
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$2/usr/sbin/policy-rc.d"
  touch "$2/.clean-root"
}

# The kernel gives no user namespace to a process under chroot, so this changes the root mount.
pivot_into() {
  local device
  mount --bind "$1" "$1"
  cd "$1" || return
  mount -t proc proc proc
  mount -t sysfs -o ro sysfs sys
  mount -t tmpfs -o mode=755 tmpfs dev
  for device in null zero full random urandom tty; do cp -a "/dev/$device" dev/; done
  mkdir -m 1777 dev/pts dev/shm
  mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
  ln -s pts/ptmx dev/ptmx
  ln -s /proc/self/fd dev/fd
  ln -s fd/0 dev/stdin && ln -s fd/1 dev/stdout && ln -s fd/2 dev/stderr
  pivot_root . mnt
  hash -r
  umount --lazy /mnt
  cd /
  "${@:2}"
}

# in_root DIRECTORY COMMAND...: whatever the command starts ends with it.
in_root() {
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
    unshare --mount --pid --fork --kill-child \
    bash -ec "$(declare -f pivot_into); pivot_into \"\$@\"" bash "$@"
}
