#!/usr/bin/env bash
# package.sh BUILD_DIRECTORY OUTPUT_DIRECTORY: makes a .deb and a tarball of what is built there.
set -euo pipefail
umask 022

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/common.sh
source "$root/scripts/common.sh"
[[ $# -eq 2 ]] || die "write packaging/package.sh BUILD_DIRECTORY OUTPUT_DIRECTORY"
built=$(realpath "$1") output=$(realpath -m "$2")

version=$("$built/postern" --version | cut -d ' ' -f 2)
maintainer="${DEBFULLNAME:-The Postern authors} <${DEBEMAIL:-postern@example.org}>"
# The same commit gives the same archives.
: "${SOURCE_DATE_EPOCH:=$(git -C "$root" log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/postern

make_tarball() {
  local system name
  # shellcheck source=/dev/null
  system=$(source /etc/os-release && echo "$ID${VERSION_ID:-}")
  name=postern-$version-$system-$(uname -m)
  tar --create --gzip --file "$output/$name.tar.gz" --directory "$tree" --sort=name \
    --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
    --transform "s|^usr|$name|" usr
  echo "$output/$name.tar.gz"
}

# The packages of the libraries that the binary links, and of the programs that it runs.
dependencies() {
  local libraries
  touch "$work/debian/control"
  mkdir -p "$tree/DEBIAN"
  libraries=$(cd "$work" && dpkg-shlibdeps -O "$tree/usr/bin/postern") || return
  echo "${libraries#*=}$(entries_of run | sed 's/^/, /' | tr -d '\n')"
}

follow_debian_policy() {
  local share=$tree/usr/share
  install -D -m 644 "$share/postern/systemd/config.yaml" "$tree/etc/postern/config.yaml"
  mv "$share/zsh/site-functions" "$share/zsh/vendor-completions"
  install -m 644 "$root/packaging/debian/copyright" "$share/doc/postern/"
  install -D -m 644 "$root/packaging/debian/lintian-overrides" "$share/lintian/overrides/postern"
  ln -sf ../../common-licenses/Apache-2.0 "$share/doc/postern/LICENSE"
  printf 'postern (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
    "$version" "$maintainer" "$(date -uRd "@$SOURCE_DATE_EPOCH")" >"$share/doc/postern/changelog"
  gzip -9n "$share"/man/man1/* "$share/doc/postern/changelog"
}

# make_deb DEPENDENCIES
make_deb() {
  local control architecture
  architecture=$(dpkg --print-architecture)
  follow_debian_policy
  control=$(<"$root/packaging/debian/control")
  control=${control/@VERSION@/"$version"}
  control=${control/@ARCHITECTURE@/"$architecture"}
  control=${control/@MAINTAINER@/"$maintainer"}
  control=${control/@SIZE@/"$(du -sk --apparent-size "$tree" | cut -f 1)"}
  echo "${control/@DEPENDS@/"$1"}" >"$tree/DEBIAN/control"
  echo /etc/postern/config.yaml >"$tree/DEBIAN/conffiles"
  install "$root"/packaging/debian/{postinst,prerm,postrm} "$tree/DEBIAN/"
  (cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
  dpkg-deb --root-owner-group --build "$tree" "$output/postern_${version}_$architecture.deb" >&2
  echo "$output/postern_${version}_$architecture.deb"
}

mkdir -p "$output"
DESTDIR=$tree cmake --install "$built" --prefix /usr --strip >/dev/null
if command -v dpkg-shlibdeps >/dev/null; then
  depends=$(dependencies)
  echo "$depends" >"$tree/usr/share/doc/postern/DEPENDS"
  make_tarball
  rm "$tree/usr/share/doc/postern/DEPENDS"
  make_deb "$depends"
else
  say "dpkg-shlibdeps is missing, so there is no .deb"
  make_tarball
fi
