"""Plays the user's terminal: a pty that is a process's controlling terminal."""

import fcntl
import os
import select
import struct
import termios
import time

from . import PATIENCE, need


class Terminal:
    def __init__(self, rows=24, columns=80):
        self.master, self.slave = os.openpty()
        self.text, self._seen = "", 0
        self.resize(rows, columns)

    def start(self, postern, *arguments, wrapper=(), **options):
        """Starts `postern ARGUMENTS`, or a wrapper that is given those words, on this terminal."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = postern.start(
            *arguments, wrapper=[need("setsid", "util-linux"), "--ctty", *wrapper],
            env={"TERM": "xterm"}, start_new_session=False, **(streams | options))
        return self

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, seconds=0.0):
        """Adds what has arrived to `text`, and tells whether anything had."""
        ready = select.select([self.master], [], [], seconds)[0]
        if ready:
            self.text += os.read(self.master, 1 << 16).decode(errors="replace")
        return bool(ready)

    def expect(self, wanted):
        """Waits for the text, and gives what came between the last match and this."""
        deadline = time.monotonic() + PATIENCE
        while (at := self.text.find(wanted, self._seen)) < 0:
            assert time.monotonic() < deadline, f"no {wanted!r} in {self.text[-3000:]!r}"
            self.read(0.1)
        before, self._seen = self.text[self._seen:at], at + len(wanted)
        return before

    def wait(self):
        """Reads to the end of the process, and gives its status."""
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"still running after {self.text[-3000:]!r}"
            self.read(0.02)
        while self.read():
            pass
        return self.process.returncode

    def close(self):
        """Hangs up."""
        if self.master is not None:
            os.close(self.master)
            os.close(self.slave)
        self.master = None
