import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil import spilling
from counterfoil.model.errors import StoreFull

KEYS = [*range(6), "a", "b", "\ud800"]


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from([None, 0, 1, ("\ud800", None)]))))
def test_it_answers_as_a_dictionary_does(puts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spilling, "HELD_MAX", 2)
        spilt, plain = spilling.SpillingMap(), {}
        for key, value in puts:
            spilt.put(key, value)
            plain[key] = value
            assert list(map(spilt.get, KEYS)) == list(map(plain.get, KEYS))


def test_its_memory_does_not_grow(monkeypatch):
    monkeypatch.setattr(spilling, "HELD_MAX", 100)
    spilt = spilling.SpillingMap()
    tracemalloc.start()
    try:
        for number in range(5000):
            spilt.put(f"step {number}", number)
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
    finally:
        tracemalloc.stop()
    assert len(held.traces) < 500
    assert (spilt.get("step 0"), spilt.get("step 5000")) == (0, None)


def test_a_full_disk_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(spilling, "HELD_MAX", 2)
    monkeypatch.setattr(spilling, "_SETUP", f"{spilling._SETUP}; PRAGMA max_page_count = 2")
    spilt = spilling.SpillingMap()
    with pytest.raises(StoreFull, match="TMPDIR"):
        for number in range(3):
            spilt.put(number, "x" * 10_000)
