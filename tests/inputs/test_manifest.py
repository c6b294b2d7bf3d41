import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wsiseg import UsageError
from wsiseg.inputs import manifest
from wsiseg.inputs.manifest import read_manifest

reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    return read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffslide,mpp,Case\r\nx/a.svs,0.25,7\r\nb.svs,,é\r\n",
        "sep=;\nSlide;MPP;Case\nx\\a.svs;0,25;7\nb.svs;NA;é",
        "Batch of March,,\n,,\n slide , mpp ,Case,\n\nx/a.svs, 0.25 µm,7,\n,,,\nb.svs,,é,\n",
        'Case\tslide\tmpp\r7\t"x/a.svs"\t2.5E-01\ré\tb.svs\r',
    ],
)
def test_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, "slide,mpp,Case\nx/a.svs,0.25,7\nb.svs,,é\n")


@pytest.mark.parametrize(
    ("text", "encoding", "words"),
    [
        ("slide\né.svs", "cp1252", "CSV UTF-8"),
        ("slide\na.svs", "utf-16", "CSV UTF-8"),
        ("file\na.svs", "utf-8", 'no column is named "slide"'),
        ("slide,mpp\na.svs,40x", "utf-8", 'line 2: mpp is "40x"'),
        ("slide,mpp\na.svs,0,25", "utf-8", "line 2: more cells"),
        ('slide,note\na.svs,"open\nb.svs,x\n', "utf-8", "quote"),
        ("slide,Slide\na,b", "utf-8", "twice"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, encoding, words):
    with pytest.raises(UsageError, match=f"m.csv.*{words}"):
        read(tmp_path, text, encoding)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_BYTES", 5)
    with pytest.raises(UsageError, match="over the limit"):
        read(tmp_path, "slide\na.svs")


@reusing_tmp_path
@given(st.lists(st.text("ab ,;\"'\né=|"), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_users_columns_come_through(tmp_path, notes, delimiter):
    with (tmp_path / "m.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("slide", "note"), *(("a.svs", note) for note in notes)])
    assert [entry.columns["note"] for entry in read_manifest(tmp_path / "m.csv")] == [note.strip() for note in notes]


@reusing_tmp_path
@given(st.text('a0.,;"\n\r\t ~'))
def test_any_text_is_read_or_refused(tmp_path, text):
    try:
        assert all(entry.name for entry in read(tmp_path, f"slide,mpp\n{text}"))
    except UsageError as error:
        assert "m.csv" in str(error)
