"""Waiting on a condition."""

import time
from pprint import pformat


def eventually(check, timeout=30):
    """Polls until check() is truthy and raises no AssertionError, and returns its value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.1
    while True:
        try:
            if value := check():
                return value
            last, cause = f"value: {pformat(value)}", None
        except AssertionError as error:
            last, cause = f"error: {error}", error
        if time.monotonic() >= deadline:
            raise AssertionError(f"still not true after {timeout} s. Last {last}") from cause
        time.sleep(pause)
        pause = min(pause * 1.3, 0.4)
