#!/bin/sh
# Runs a command of a sandbox pod with its proxy variables, its placeholders and Postern's CA.
# It needs curl, and the variable POD_UID.
: "${POD_UID:?set it from metadata.uid}"
export POSTERN_TRUST_DIR="${POSTERN_TRUST_DIR:-/tmp/postern}"
proxy="http://pod:$POD_UID@$(cat "$(dirname "$0")/address")"
tries=${POSTERN_TRIES:-30}
until setup=$(curl -sS --fail-with-body --max-time 20 --noproxy '' -x "$proxy" \
  'http://postern.internal/setup.sh?proxy'); do
  printf '%s\n' "$setup" >&2
  tries=$((tries - 1))
  [ "$tries" -gt 0 ] || exit 1
  sleep 2
done
eval "$setup" || exit
exec "$@"
