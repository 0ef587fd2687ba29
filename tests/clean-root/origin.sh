# shellcheck shell=bash
# A stand-in for example.com, on the loopback of a network that has nothing else.

# start_origin DIRECTORY: prints the `network` section that leads Postern to it.
start_origin() {
  ip link set lo up
  mkdir -p "$1"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=origin \
    -addext subjectAltName=DNS:example.com -keyout "$1/origin.key" -out "$1/origin.pem" 2>/dev/null
  openssl s_server -www -accept 127.8.0.1:443 -key "$1/origin.key" -cert "$1/origin.pem" \
    </dev/null >/dev/null 2>&1 &
  for _ in {1..300}; do
    [[ -z $(ss -Hltn 'sport = 443') ]] || break
    sleep 0.1
  done
  echo "network: {hosts: {example.com: 127.8.0.1}, private: [127.8.0.1/32], ca_file: $1/origin.pem}"
}

# expect TEXT COMMAND...
expect() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] && echo "ok: ${*:2}" && return
  printf 'FAILED: no "%s" from %s:\n%s\n' "$1" "${*:2}" "$output"
  return 1
}

# What the origin's page starts with.
# shellcheck disable=SC2034  # for the scripts that source this
origin_page='<HTML><BODY'
