"""A daemon whose clocks the test moves."""

import struct
import subprocess
from pathlib import Path

from . import need
from .host import own_etc


class Clocks:
    """Start the daemon under `wrapper`."""

    def __init__(self, postern):
        etc, self.wrapper = own_etc(postern)
        source = Path(__file__).with_name("shifted_clock.cpp")
        subprocess.run([need("g++"), "-shared", "-fPIC", source, "-o", etc / "clock.so"],
                       check=True)
        (etc / "ld.so.preload").write_text("/etc/clock.so\n")
        self._file, self._skipped = etc / "clock-shift", 0
        self._file.write_bytes(bytes(16))
        postern.env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"

    def shift_wall(self, seconds):
        self._write(0, seconds)

    def skip(self, seconds):
        """That long passes at once for the time limits of the proxy's first worker."""
        self._skipped += seconds
        self._write(8, self._skipped)

    def _write(self, offset, seconds):
        with self._file.open("r+b") as file:
            file.seek(offset)
            file.write(struct.pack("q", seconds))
