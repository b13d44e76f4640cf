"""Fixtures that start hosts, and fail a test whose host crashed or upset a sanitizer."""

import itertools
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("harness")

from harness import Host


@pytest.fixture
def start_host(tmp_path):
    """start_host(plugins=(), settings=None, args=(), **popen_options) gives a running Host."""
    numbers = itertools.count(1)
    with ExitStack() as stack:

        def start(*args, **options):
            started = Host(tmp_path / f"host{next(numbers)}", *args, **options)
            stack.callback(lambda: print(started.log()))
            stack.callback(started.close)
            return started.start()

        yield start


@pytest.fixture
def host(request, start_host):
    """A running Host, with the PLUGINS and SETTINGS of the test's module, if it has them."""
    return start_host(
        getattr(request.module, "PLUGINS", ()),
        getattr(request.module, "SETTINGS", None),
    )
