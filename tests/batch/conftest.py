import pytest

from wsiseg.batch import steps


@pytest.fixture
def tiles_segmented(monkeypatch):
    tiles, segment_tile = [], steps.segment_tile
    monkeypatch.setattr(steps, "segment_tile", lambda *given: tiles.append(given[2]) or segment_tile(*given))
    return tiles
