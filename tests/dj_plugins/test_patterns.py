import signal
from contextlib import suppress

import pytest

from dj_plugins.patterns import limited


def spin():
    while True:
        pass


def spin_twice():
    with suppress(TimeoutError):
        spin()
    spin()


def test_a_time_limit_holds_when_its_first_interruption_is_swallowed():
    with pytest.raises(TimeoutError, match="spinning took over"), limited("spinning", 0.01):
        spin_twice()
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)
