import pytest

from codegen.runtime import device


@pytest.fixture(autouse=True)
def _forbid_adapters(monkeypatch):
    """`make test-unit` must pass on a machine that has none."""
    monkeypatch.setattr(device, "list_adapters", lambda: pytest.fail("a unit test asked for an adapter"))
