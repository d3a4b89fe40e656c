"""Each store in turn, on loopback. `tests.readers.stores` has marks for one of them alone."""

import pytest

from readers.io import store
from tests import servers
from tests.readers.stores import STORES


@pytest.fixture(
    scope="module",
    params=[pytest.param(scheme, marks=store.mark) for scheme, store in STORES.items()],
)
def scheme(request):
    with servers.running(STORES[request.param].script):
        yield request.param


@pytest.fixture
def url(scheme):
    return servers.new_url(scheme)


@pytest.fixture
def proxy(scheme, monkeypatch):
    monkeypatch.setattr(store, "_READER_WAITS_S", (0.001,) * len(store._READER_WAITS_S))
    monkeypatch.setattr(store, "_BUILD_WAITS_S", (0.001,) * len(store._BUILD_WAITS_S))
    with servers.proxied(STORES[scheme].variable) as proxy:
        yield proxy
