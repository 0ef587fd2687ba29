"""What must happen before workers start. Given no path, pytest 7.2 looks no deeper than here."""

import pytest

pytest.register_assert_rewrite("support")

from support import isolation  # noqa: E402


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        isolation.prepare()
