import pytest

from codegen.bench import timing


@pytest.fixture(autouse=True)
def use_short_batches(monkeypatch):
    """No test depends on the precision of a timing."""
    monkeypatch.setattr(timing, "_BATCH_SECONDS", 0)
