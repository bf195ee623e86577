import gc

from counterfoil import collector


def test_a_pause_that_ends_while_another_begins_leaves_the_collector_on(monkeypatch):
    """As two threads of a server may, each with a diff."""
    first, is_enabled = collector.paused(), gc.isenabled
    first.__enter__()

    def interrupted():
        was_on = is_enabled()
        first.__exit__(None, None, None)
        return was_on

    monkeypatch.setattr(gc, "isenabled", interrupted)
    try:
        with collector.paused():
            pass
        assert is_enabled()
    finally:
        gc.enable()
