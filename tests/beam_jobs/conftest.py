import pytest


@pytest.fixture
def decoded(monkeypatch):
    """The sources that builds in this process have decoded so far."""
    from beam_jobs.steps import ingest

    sources, convert_file = [], ingest.convert_file

    def counting(inputs, recipe):
        sources.extend(item.source for item in inputs)
        return convert_file(inputs, recipe)

    monkeypatch.setattr(ingest, "convert_file", counting)
    return sources
