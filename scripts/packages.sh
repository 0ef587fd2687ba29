# shellcheck shell=bash
# Installs what the lists in packages/ name.
: "${root:?}" "${tools:?}"

# The entries of the named lists, one a line.
entries_of() {
  local list
  for list; do
    sed -E 's/#.*//; s/^\s+|\s+$//g; /^$/d' "$root/packages/$list.txt"
  done | sort -u
}

# Passes on the entries of which no alternative is installed, or provided by what is installed.
only_missing() {
  local entry name installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
    sed -nE 's/\([^)]*\)|,//g; s/^installed//p' | tr '\n' ' ')
  while read -r entry; do
    for name in ${entry//|/ }; do
      [[ $installed != *" $name "* ]] || continue 2
    done
    echo "$entry"
  done
}

# The first alternative that this release has.
available_name() {
  local name
  for name in ${1//|/ }; do
    if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]]; then
      echo "$name"
      return
    fi
  done
  return 1
}

apt_as_root() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300
    -o Acquire::Retries=3 "$@")
  [[ $EUID -eq 0 ]] || command=(sudo "${command[@]}")
  "${command[@]}" </dev/null >&2
}

# Takes entries as arguments.
install_with_apt() {
  local entry names=()
  if [[ $EUID -ne 0 ]] && ! command -v sudo >/dev/null; then
    die "sudo is missing, so ask root to install these packages:$(printf '\n  %s' "$@")"
  fi
  say "installing these packages:$(printf '\n  %s' "$@")"
  # One broken source among the user's own need not stop the rest.
  apt_as_root update || say "apt-get update failed; going on with the lists that it has"
  for entry; do
    names+=("$(available_name "$entry")") ||
      die "apt has no package '$entry'; the lists suit Debian 12 and 13 and Ubuntu 24.04"
  done
  apt_as_root install -y --no-install-recommends --no-remove "${names[@]}" ||
    die "could not install the packages; as root, run: apt-get install ${names[*]}"
}

# install_packages LIST...
install_packages() {
  local missing
  [[ ${POSTERN_NO_INSTALL:-} != 1 ]] || return 0
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    say "this system has no apt. Install its equivalents of these Debian packages, and set" \
      "POSTERN_NO_INSTALL=1 to silence this:"
    entries_of "$@" | sed 's/ *|.*//' | xargs -n 6 echo ' ' >&2
    return
  fi
  mapfile -t missing < <(entries_of "$@" | only_missing)
  [[ ${#missing[@]} -eq 0 ]] || install_with_apt "${missing[@]}"
}

has_server() { [[ -e /usr/sbin/$1 || -e /etc/init.d/$1 || -e /lib/systemd/system/$1.service ]]; }

# install_without_services LIST SERVER...: Debian starts a server when it installs one, so this
# turns off those that were not here before.
install_without_services() {
  local server new=() as_root=()
  for server in "${@:2}"; do
    has_server "$server" || new+=("$server")
  done
  install_packages "$1"
  [[ $EUID -eq 0 ]] || as_root=(sudo)
  for server in "${new[@]}"; do
    if has_server "$server" && [[ -d /run/systemd/system ]]; then
      "${as_root[@]}" systemctl disable --now "$server" >&2 || say "could not turn off $server"
    fi
  done
}

# refresh_tools LIST INSTALLER: fills $tools/LIST anew unless it holds just what the list names.
refresh_tools() {
  local directory=$tools/$1 entries
  mapfile -t entries < <(entries_of "$1")
  [[ $(cat "$directory.installed" 2>/dev/null) != "${entries[*]}" ]] || return 0
  rm -rf "$directory" "$directory.installed"
  [[ ${#entries[@]} -gt 0 ]] || return 0
  (umask 022 && mkdir -p "$tools" && "$2" "$directory" "${entries[@]}" </dev/null >&2) ||
    die "could not install what packages/$1.txt names"
  echo "${entries[*]}" >"$directory.installed"
}

fill_from_conda() {
  command -v micromamba >/dev/null || die "micromamba is missing: install it and put it on PATH"
  micromamba create -q -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

fill_from_npm() {
  command -v npm >/dev/null || install_with_apt npm
  mkdir "$1" && npm install --prefix "$1" --no-audit --no-fund --loglevel=error "${@:2}"
}

# Unpacks the kernel that a metapackage names. Installing it would change this machine's /boot.
fill_from_kernel_package() {
  local package
  package=$(apt-cache depends "$2" | awk '/Depends: linux-image/ {print $2; exit}')
  mkdir "$1" && (cd "$1" && apt-get -q download "$package" && dpkg-deb -x ./*.deb . && rm ./*.deb)
}

fill_from_apt_packages() {
  local entry
  mkdir "$1" || return
  for entry in "${@:2}"; do
    (cd "$1" && apt-get -q download "$(available_name "$entry")" && dpkg-deb -x ./*.deb . &&
      rm ./*.deb) || return
  done
}

install_guest_kernel() {
  if available_name "$(entries_of kernel)" >/dev/null 2>&1; then
    refresh_tools kernel fill_from_kernel_package
  else
    say "apt has no $(entries_of kernel), so the tests that boot a guest will skip"
  fi
}

unpack_packages() {
  if command -v apt-get >/dev/null; then refresh_tools unpacked fill_from_apt_packages; fi
}

install_conda_programs() { refresh_tools conda fill_from_conda; }
install_npm_packages() { refresh_tools npm fill_from_npm; }
