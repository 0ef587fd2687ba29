# shellcheck shell=bash
# What ./dev and .ci/run share. They set `root` to the checkout.
: "${root:?}"

# The distribution's Python, which is the one that sees the distribution's modules.
python=/usr/bin/python3
[[ -x $python ]] || python=python3

# tests/blackbox/support/__init__.py finds the same directory. Root's lies outside its home because
# its tests switch to another user.
if [[ -n ${POSTERN_TOOLS:-} ]]; then
  tools=$(realpath -m "$POSTERN_TOOLS")
elif [[ $EUID -eq 0 ]]; then
  tools=/var/cache/postern-tools
else
  tools=${XDG_CACHE_HOME:-${HOME:-}/.cache}/postern-tools
fi

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"
# shellcheck source=scripts/test.sh
source "$root/scripts/test.sh"
