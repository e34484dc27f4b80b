"""How long a test waits. Nothing here judges speed; `benchmarks/` does."""

import time

# It only ends a broken test. A first lesson, which exports the encoder, can take three minutes
# on two slow cores that other tests share.
HANG_SECONDS = 600


def wait_until(condition):
    end = time.monotonic() + HANG_SECONDS
    while not (found := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return found
