#!/usr/bin/env bash
# Uses the installed service as docs/guides/service.md says, with systemd and no network.
set -euo pipefail
# shellcheck source=tests/clean-root/origin.sh
source "$(dirname "$0")/origin.sh"
trap 'journalctl --no-pager -n 40 -u postern' ERR
export POSTERN_CONTROL_SOCKET=/run/postern/control.sock
config=/etc/postern/config.yaml

as_user() { runuser -u user -- "$@"; }
as_service() {
  sudo -u postern postern -c $config --state-dir /var/lib/postern "$@"
}
fetch() { curl -sS --cacert /tmp/ca.pem "$@" https://example.com/; }

if [[ -e /etc/apparmor.d/abi/4.0 ]]; then
  expect postern-installed cat /sys/kernel/security/apparmor/profiles
  unshare --net /opt/checks/main_job.sh /home/user/project postern
else
  expect Result=success systemctl show -p Result apparmor
fi

start_origin /opt/checks/origin >>$config
cat >>$config <<'END'
credentials:
  llm: {hosts: [example.com], env: KEY, source: {type: env, name: LLM_API_KEY}}
END
printf 'POSTERN_FLAGS=--listen 127.0.0.1:3128 --credential llm\nLLM_API_KEY=made-up-key\n' |
  install -m 600 /dev/stdin /etc/postern/environment
systemctl enable --now postern
expect 'listening on 127.0.0.1:3128' systemctl show -p StatusText postern
as_service ca >/tmp/ca.pem
expect no_approver curl -sS -x 127.0.0.1:3128 http://example.com/

sed -i 's/allow: \[\]/allow: [example.com]/' $config
systemctl reload postern
expect "$origin_page" fetch -x 127.0.0.1:3128 --retry 5 --retry-all-errors
echo 'mistyped: 1' >>$config
expect failed systemctl reload postern
sed -i '$d' $config
expect "$origin_page" fetch -x 127.0.0.1:3128

expect 'Permission denied' as_user postern session list
usermod -aG postern user
as_user postern session create agent --unix /run/postern/agent.sock
systemctl restart postern
expect agent as_user postern session list
predecessor=$(systemctl show --value -p MainPID postern)
/usr/share/postern/systemd/upgrade
[[ $(systemctl show --value -p MainPID postern) != "$predecessor" ]]
expect 'took over from' journalctl --no-pager -u postern
expect "$origin_page" fetch -x 127.0.0.1:3128
echo 'mistyped: 1' >>$config
expect 'was not replaced' /usr/share/postern/systemd/upgrade
sed -i '$d' $config
systemctl stop postern
expect 'Sealed with the new key' as_service state reseal
systemctl start postern
expect agent as_user postern session list
expect example.com as_service audit tail
expect intact as_service audit verify

unshare --net sleep 1800 &
container=$!
ip netns add vm
expect "cannot open" as_user postern session create container --pid $container
mkdir -p /etc/systemd/system/postern.service.d /srv/jailer/vm
chown 123:100 /srv/jailer/vm
ln -s /usr/share/postern/systemd/namespaces.conf /etc/systemd/system/postern.service.d/
systemctl daemon-reload
systemctl restart postern
as_user postern session create container --pid $container
echo nameserver 192.0.2.53 >/etc/resolv.conf
expect "$origin_page" nsenter --net --target $container curl -sS --cacert /tmp/ca.pem https://example.com/
ip netns add named
as_user postern session create named --netns named
expect "$origin_page" ip netns exec named curl -sS --cacert /tmp/ca.pem https://example.com/
as_user postern session create tap --netns vm --tap tap0
expect 172.16.0.1/30 ip -n vm address show tap0
as_user postern session create vsock --vsock /srv/jailer/vm/v.sock --socket-owner 123:100
expect 123:100 stat -c %u:%g /srv/jailer/vm/v.sock_1022
/usr/share/postern/systemd/upgrade
expect "$origin_page" ip netns exec named curl -sS --cacert /tmp/ca.pem https://example.com/

rm /usr/sbin/policy-rc.d
dpkg --purge postern
expect inactive systemctl is-active postern
[[ ! -L /etc/apparmor.d/usr.bin.postern && -d /var/lib/postern/audit ]]
echo 'the service passed'
