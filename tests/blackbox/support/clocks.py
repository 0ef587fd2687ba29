"""A daemon whose clocks the test moves."""

import struct

from . import missing
from .host import own_etc


class Clocks:
    """Has `postern` use the build with an injected clock. Start the daemon under `wrapper`."""

    def __init__(self, postern):
        etc, self.wrapper = own_etc(postern)
        postern.binary = postern.built.with_name("postern-shifted")
        if not postern.binary.exists():
            missing(f"{postern.binary}, which ./dev test builds")
        self._file, self._skipped = etc / "clock-shift", 0
        self._file.write_bytes(bytes(16))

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
