from contextlib import contextmanager

import pytest

import counterfoil


@contextmanager
def refused(code, *phrases):
    with pytest.raises(counterfoil.Error) as raised:
        yield
    assert raised.value.code == code, raised.value
    assert [phrase for phrase in phrases if phrase not in str(raised.value)] == [], raised.value
