"""tmux as the terminal, for tests that look at the screen that a person would see."""

import subprocess
import time

from . import PATIENCE, need, wait_for


class Tmux:
    def __init__(self, postern, *command, rows=24, columns=80):
        self._postern = postern
        self._front = [need("tmux"), "-S", postern.root / "tmux", "-f", "/dev/null"]
        self.control("new-session", "-d", "-x", str(columns), "-y", str(rows), *map(str, command))

    def control(self, *words):
        return subprocess.run([*self._front, *words], env=self._postern.env, cwd=self._postern.work,
                              text=True, capture_output=True, check=True, timeout=PATIENCE).stdout

    @property
    def screen(self):
        """With wrapped lines joined."""
        return self.control("capture-pane", "-p", "-J")

    def shows(self, text):
        wait_for(lambda: text in self.screen, repr(text), interval=0.05)

    def keys(self, *names):
        self.control("send-keys", *names)

    def enter(self, line):
        """Enter comes apart from the line, or an agent would take both for a paste."""
        self.control("send-keys", "-l", line)
        self.shows(line)
        time.sleep(0.3)
        self.keys("Enter")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.screen)
        self.control("kill-server")
