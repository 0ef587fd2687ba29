# The config of postern.service. After a change: sudo systemctl reload postern
version: 1

policy:
  unlisted: ask   # with nobody there to ask, a host that no rule names is refused
  allow: []

daemon:
  # Members of the group manage sessions, with POSTERN_CONTROL_SOCKET set to this path.
  control: {socket: /run/postern/control.sock, group: postern}
