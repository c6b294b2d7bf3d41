"""Whatever is done to the slides between runs, the results folder stays true."""

import hashlib
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import wsiseg
from tests.support import field, rows_of, wait_for, write_svs
from wsiseg.batch import scheduling
from wsiseg.results.ledger import read_ledger

NAMES = st.sampled_from(["a.svs", "b.svs", "sub/a.svs", "sub/c.svs"])
CONTENTS = st.integers(0, 2)
STAINS = ("slide", "off")


class Interrupt(BaseException):
    pass


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_ledger_stays_true(client, tmp_path, monkeypatch, tiles_segmented):
    scans = [write_svs(tmp_path / f"scans/{n}.svs", field(512)[0][: 128 + 64 * n, :192]) for n in range(3)]
    references = {stain: wsiseg.run(scans, tmp_path / stain, client=client, stain=stain) for stain in STAINS}
    content_of = {result.summary.settings.slide_checksum: n for n, result in enumerate(references["off"])}
    steps_left, advance = [None], scheduling.Dispatcher._advance

    def advance_or_stop(*given):
        if steps_left[0] is not None:
            steps_left[0] -= 1
            if steps_left[0] < 0:
                raise Interrupt
        advance(*given)

    monkeypatch.setattr(scheduling.Dispatcher, "_advance", advance_or_stop)

    def is_idle():
        running = client.run(lambda dask_worker: dask_worker.state.executing_count)
        return not any([*client.processing().values(), *running.values()])

    class Evenings(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.root = Path(tempfile.mkdtemp(dir=tmp_path))
            self.slides, self.results = self.root / "slides", self.root / "results"
            (self.slides / "sub").mkdir(parents=True)
            # What each file holds, what it held when a run last finished it, and the tables that must not be lost.
            self.files, self.finished, self.tables = {}, {}, set()

        def choose(self, data):
            return data.draw(st.sampled_from(sorted(self.files)))

        @initialize(content=CONTENTS)
        def first_night(self, content):
            self.scan("a.svs", content)
            self.run("slide", False, None)

        @rule(name=NAMES, content=CONTENTS)
        def scan(self, name, content):
            (self.slides / name).unlink(missing_ok=True)
            shutil.copy(scans[content], self.slides / name)
            self.files[name] = content
            self.finished.pop(name, None)

        @rule(data=st.data(), new=NAMES)
        def copy(self, data, new):
            self.scan(new, self.files[self.choose(data)])

        @rule(data=st.data(), new=NAMES)
        def rename(self, data, new):
            old = self.choose(data)
            (self.slides / old).replace(self.slides / new)
            self.files[new] = self.files.pop(old)
            self.finished.pop(old, None), self.finished.pop(new, None)

        @precondition(lambda self: len(self.files) > 1)
        @rule(data=st.data())
        def remove(self, data):
            name = self.choose(data)
            (self.slides / name).unlink()
            self.files.pop(name), self.finished.pop(name, None)

        @rule()
        def same_command(self):
            self.run("slide", False, None)

        @rule(stain=st.sampled_from(STAINS), overwrite=st.booleans(), steps=st.none() | st.integers(0, 12))
        def run(self, stain, overwrite, steps):
            summaries = (wsiseg.open_result(path.parent).summary for path in self.published())
            known = {(content_of[each.settings.slide_checksum], each.settings.stain) for each in summaries}
            steps_left[0], found = steps, []
            tiles_segmented.clear()
            with suppress(Interrupt):
                found = wsiseg.run(self.slides, self.results, client=client, stain=stain, overwrite=overwrite)
                assert [result.summary.slide for result in found] == sorted(self.files)
                unknown = {(content, stain) for content in self.files.values()} - known
                assert overwrite or len(tiles_segmented) <= len(unknown)
            wait_for(is_idle)  # The tasks of an interrupted run end, as they would with its process.
            if overwrite:
                self.tables.clear()
            for summary in (result.summary for result in found):
                if summary.status == "done":
                    assert summary.settings.stain == stain
                else:
                    assert "--stain" in summary.message and not overwrite
                self.finished[summary.slide] = self.files[summary.slide]

        def published(self):
            paths = self.results.glob("**/summary.json")
            return [path for path in paths if ".work" not in path.parts and json.loads(path.read_bytes())["settings"]]

        @invariant()
        def each_finished_slide_is_listed_once_with_its_own_figures(self):
            rows = read_ledger(self.results)
            assert [(row.name, row.status) for row in rows] == [
                (r["slide"], r["status"]) for r in rows_of(self.results)
            ]
            assert len({row.path for row in rows}) == len(rows)
            by_name = {row.name: row for row in rows}
            for name, content in self.finished.items():
                row = by_name[name]
                expected = references[row.summary.settings.stain][content]
                assert (row.status, row.summary.figures) == ("done", expected.summary.figures)
                assert wsiseg.open_result(row.folder).table().equals(expected.table())

        @invariant()
        def nothing_is_counted_twice_or_hidden(self):
            rows = read_ledger(self.results)
            counted = [row.summary.settings.fingerprint for row in rows if row.counts]
            assert len(set(counted)) == len(counted)
            assert set(counted) == {row.summary.settings.fingerprint for row in rows if row.summary.has_results}
            assert {path.parent for path in self.results.glob("*/nuclei.parquet")} <= {row.folder for row in rows}

        @invariant()
        def no_result_is_deleted_without_overwrite(self):
            tables = {digest(path.with_name("nuclei.parquet")) for path in self.published()}
            assert self.tables <= tables
            self.tables = tables

        def teardown(self):
            shutil.rmtree(self.root, ignore_errors=True)

    chosen = settings(max_examples=20, stateful_step_count=20, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Evenings, settings=chosen)
