"""Control of the wall clock that `tocsin.timestamps` reads."""


def set_clock(monkeypatch, micros):
    """Freeze `get_current_micros` at `micros`."""
    monkeypatch.setattr("tocsin.timestamps.time_ns", lambda: micros * 1000)
