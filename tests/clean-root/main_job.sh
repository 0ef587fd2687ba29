#!/usr/bin/env bash
# main_job.sh DIRECTORY PROGRAM: the README's first command, as `user`, in an empty network namespace.
set -euo pipefail
# shellcheck source=tests/clean-root/origin.sh
source "$(dirname "$0")/origin.sh"
directory=$1 program=$2

as_user() { runuser --login user --session-command "cd $directory && $*"; }

as_user mkdir -p /home/user/.config/postern
start_origin /opt/checks/origin >/home/user/.config/postern/config.yaml
trap 'kill $!; rm /home/user/.config/postern/config.yaml' EXIT
expect "$origin_page" as_user "$program" run --allow example.com -- curl https://example.com/
expect no_approver as_user "$program" run -- curl https://example.com/
