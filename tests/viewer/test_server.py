import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import cv2
import numpy as np
import psutil
import pytest
import tifffile

from tests.support import ROOT, cli, field, rows_of, spoil_tile, start_cli, wait_for, write_ome, write_svs
from tests.viewer.serving import Served, serving
from wsiseg.results.summary import OVERVIEW, TABLE, THUMBNAIL


@pytest.fixture(scope="module")
def served(sample):
    with serving(sample.folder.parent) as served:
        yield served


def test_nothing_is_served_without_the_token(served):
    slide = served.slide("synthetic-he.svs")
    for path in ("", "batch", "page/main.js", slide + "scene", slide + "tiles/0/0/0", "unknown"):
        for root in ("/", "/x/", f"{served.root[:-2]}/", f"{served.root[:-1]}0/", "/%C3%A9/", f"/x{served.root}"):
            status, content, _ = served.request(root + path)
            assert status == 403 and content.startswith(b"Open the whole address")
    assert served.request(f"/x/{slide}review", "PUT", '{"verdict": "rejected"}')[0] == 403
    assert served.request(served.root[:-1])[2]["Location"] == served.root


def test_the_host_is_checked_but_a_tunnel_may_have_any_port(served):
    for host in ("localhost:9999", "127.0.0.1:1", "[::1]:8000", "localhost"):
        assert served.request("batch", Host=host)[0] == 200
    for host in ("example.test", f"example.test:{served.port}", "localhost.example.test", "127.0.0.1.example.test"):
        assert served.request("batch", Host=host)[0] == 403


def test_answers_are_not_cached_and_the_page_may_reach_nothing_else(served):
    for path in ("", served.slide("synthetic-he.svs") + "tiles/0/0/0", "unknown"):
        headers = served.request(path)[2]
        assert headers["Cache-Control"] == "no-store" and headers["Referrer-Policy"] == "no-referrer"
        assert "default-src 'none'" in headers["Content-Security-Policy"] and "Set-Cookie" not in headers


def test_no_other_file_is_served(run, slide, tmp_path):
    [result], [other] = run(slide), run(slide, "other")
    (result.folder / THUMBNAIL).unlink()
    (result.folder / THUMBNAIL).symlink_to(other.folder / THUMBNAIL)
    outside = quote(f"../other/{other.folder.name}", safe="")
    with serving(tmp_path / "results") as served:
        for path in (
            "summary.csv", "page/../server.py", "page/..%2Fserver.py", f"page/{quote(str(slide), safe='')}",
            f"slides/{outside}", f"slides/{outside}/thumbnail", f"slides/{result.folder.name}/thumbnail",
            f"slides/{result.folder.name}/{TABLE}", "slides/../thumbnail",
        ):  # fmt: skip
            assert served.request(path)[0] in (400, 404), path


@pytest.mark.parametrize(
    "path",
    [
        "tiles/0/99/0", "tiles/99/0/0", "nuclei?by=none&box=1,2,3", "nuclei?by=none&box=a,b,c,d", "nuclei?box=0,0,9,9",
        "nuclei?by=outline&box=0,0,9,9", "nuclei?by=none&box=0,0,999999,999999", "nuclei/999999?box=0,0,9,9",
        f"nuclei?by=none&box=0,0,9,{10**30}", "colouring?by=dab_mean",
    ],
)  # fmt: skip
def test_a_bad_request_is_refused(served, path):
    assert served.request(served.slide("synthetic-he.svs") + path)[0] == 400


def test_the_label_and_the_description_are_never_served(run, tmp_path):
    path = write_svs(tmp_path / "a.svs", field()[0], note="|Patient = Secret")
    label = np.full((200, 200, 3), (0, 255, 0), np.uint8)
    tifffile.imwrite(path, label, append=True, description="Aperio\nlabel 200x200", metadata=None, subfiletype=1)
    [result] = run(path)
    with serving(tmp_path / "results") as served:
        slide, details = served.slide("a.svs"), f"slides/{result.folder.name}"
        assert not any(b"Secret" in served.request(each)[1] for each in ("batch", details, slide + "scene"))
        tiles = [f"{slide}tiles/{level}/0/0" for level in range(len(served.get(slide + "scene")["levels"]))]
        for rgb in map(served.get, [*tiles, f"{details}/thumbnail"]):
            assert (rgb[..., 1].astype(int) - rgb[..., 0]).max() < 60


def test_tiles_show_the_pixels_of_each_format(run, tmp_path):
    rgb, slides = field(600)[0], tmp_path / "slides"
    write_svs(slides / "a.svs", rgb)
    write_ome(slides / "b.ome.tif", rgb[::-1], (0.25, 0.3), tile=(128, 128))
    cv2.imwrite(slides / "c.png", rgb[:, ::-1, ::-1])
    spoil_tile(write_svs(slides / os.fsdecode(b"d\xe9.svs"), rgb), 8)
    run(slides, mpp=0.25)
    with serving(tmp_path / "results") as served:
        names = [slide["name"] for slide in served.get("batch")["slides"]]
        for name, pixels in zip(names, (rgb, rgb[::-1], rgb[:, ::-1], rgb), strict=True):
            edge, halved = (served.get(f"{served.slide(name)}tiles/{tile}") for tile in ("0/1/0", "1/0/0"))
            assert edge.shape == (512, 88, 3) and np.abs(edge.astype(int) - pixels[:512, 512:])[:250].mean() < 4
            expected = cv2.resize(pixels, (300, 300), interpolation=cv2.INTER_AREA)
            assert np.abs(halved.astype(int) - expected)[:120].mean() < 4
        assert [place["kind"] for place in served.get(served.slide(names[3]) + "scene")["places"]] == ["Unreadable"]


def test_a_dicom_series_is_known_after_it_was_touched(run, shared, tmp_path):
    shutil.copytree(shared / "slides/dicom-camelyon-lowres", tmp_path / "slides", copy_function=shutil.copyfile)
    (tmp_path / "manifest.csv").write_text(f"slide,mpp\n{max((tmp_path / 'slides').glob('*.dcm'))},0.5\n")
    [result] = run(tmp_path / "manifest.csv")
    (tmp_path / "results/.journal").unlink()
    os.utime(result.summary.path)
    with serving(tmp_path / "results") as served:
        assert served.get(served.slide(result.summary.slide) + "tiles/0/0/0").size


def test_a_slide_without_a_pyramid_is_first_shown_from_its_overview(run, tmp_path):
    rgb = np.full((4096, 4096, 3), 243, np.uint8)
    rgb[1024:1536, 2048:2560] = field()[0]
    [result] = run(write_ome(tmp_path / "flat.ome.tif", rgb, tile=(512, 512), compression="zstd"))
    cv2.imwrite(result.folder / OVERVIEW, cv2.imread(result.folder / OVERVIEW)[::-1])
    with serving(tmp_path / "results") as served:
        coarse = served.get(served.slide("flat.ome.tif") + "tiles/3/0/0")[::-1]
    assert np.abs(coarse.astype(int) - cv2.resize(rgb, (512, 512), interpolation=cv2.INTER_AREA)).mean() < 1


def test_results_of_format_1_open_and_take_a_review_that_a_run_keeps(run, tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/format-1.zip", tmp_path)
    [stored] = tmp_path.glob("results/*/summary.json")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"path": str(tmp_path / "slides/a.svs")}))
    with serving(tmp_path / "results") as served:
        slide = served.slide("a.svs")
        assert [each["name"] for each in served.get(slide + "scene")["colourings"]][:2] == ["none", "area_um2"]
        assert np.frombuffer(served.get(slide + "nuclei?by=area_um2&box=0,0,999,999"), "<i4", 1)[0] == 12
        assert served.get(slide + "density").size and served.get(slide + "tiles/0/0/0").size
        assert served.review("a.svs", "accepted")[0] == 200
    run(tmp_path / "slides", roi=tmp_path / "regions")
    assert rows_of(tmp_path / "results")[0]["review"] == "accepted"


def test_a_rejection_reaches_the_tables_and_lasts_while_the_nuclei_do(run, tmp_path):
    results, manifest = tmp_path / "results", tmp_path / "manifest.csv"
    write_svs(tmp_path / "a.svs", field()[0])
    write_svs(tmp_path / "b.svs", field()[0][:300])
    manifest.write_text("slide,case\na.svs,1\nb.svs,1\n")
    a, b = (result.summary.nuclei for result in run(manifest))

    def pooled():
        [case] = csv.DictReader((results / "cases.csv").read_text(encoding="utf-8-sig").splitlines())
        return int(case["nuclei"])

    with serving(results) as served:
        seen = served.slide("a.svs")
        assert served.review("a.svs", "rejected", "=Folded, «badly»")[0] == 200
    assert (rows_of(results)[0]["review_note"], pooled()) == ("'=Folded, «badly»", b)
    run(manifest, overwrite=True)
    assert (rows_of(results)[0]["review"], pooled()) == ("rejected", b)

    run(manifest, overwrite=True, model="compact-open")
    assert rows_of(results)[0]["review"] == "" and pooled() > a
    with serving(results) as served:
        assert served.request(seen + "review", "PUT", '{"verdict": "accepted"}')[0] == 400
        assert served.request(seen + "tiles/0/0/0")[0] == 409
        assert served.get(seen.rsplit("/", 2)[0])["earlierReview"]["verdict"] == "rejected"


def test_looking_writes_nothing(run, slide, tmp_path):
    [result] = run(slide)

    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = files()
    with serving(tmp_path / "results") as served:
        for part in ("scene", "tiles/0/0/0", "density", "left-out", "nuclei?by=none&box=0,0,99,99"):
            served.get(served.slide("a.svs") + part)
        served.get(f"slides/{result.folder.name}")
    assert files() == before


def test_a_slide_is_shown_only_while_its_content_is_the_same(run, slide, tmp_path):
    run(slide)
    with serving(tmp_path / "results") as served:
        tile = served.slide("a.svs") + "tiles/0/0/0"
        before = served.get(tile)
        content = slide.read_bytes()
        write_svs(slide, field()[0][::-1])
        status, message, _ = wait_for(lambda: (answer := served.request(tile))[0] != 200 and answer)
        assert status == 409 and b"has changed since it was analysed" in message
        slide.write_bytes(content)
        assert np.array_equal(served.get(tile), before)

        moved = slide.rename(slide.with_name("b.svs"))
        assert b"no longer at" in wait_for(lambda: (answer := served.request(tile))[0] != 200 and answer[1])
        run(moved.parent)
        assert np.array_equal(served.get(served.slide("b.svs") + "tiles/0/0/0"), before)


def test_a_damaged_table_is_named(run, slide, tmp_path):
    [result] = run(slide)
    (result.folder / TABLE).write_bytes(b"PAR1")
    with serving(tmp_path / "results") as served:
        assert b"nuclei.parquet: cannot be read" in served.request(served.slide("a.svs") + "scene")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="the browser here is a shell script")
def test_the_command(sample, tmp_path):
    results, browser = sample.folder.parent, tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/draft && mv {tmp_path}/draft {tmp_path}/opened\n')
    browser.chmod(0o755)
    environment = os.environ | {"BROWSER": str(browser), "HOME": str(tmp_path)}
    with start_cli("view", results, env=environment, stderr=subprocess.PIPE) as process:
        try:
            served = Served(process.stdout.readline().strip())
            listening = [each.laddr for each in psutil.Process(process.pid).net_connections() if not each.raddr]
            assert listening == [("127.0.0.1", served.port)] and len(served.root) > 32

            wait_for((tmp_path / "opened").exists)
            launcher = Path(url2pathname(urlsplit((tmp_path / "opened").read_text().strip()).path))
            assert served.address in launcher.read_text() and launcher.stat().st_mode & 0o077 == 0
            assert b"<canvas" in served.get("") and not launcher.exists()
            assert "Choose another port" in cli("view", results, "--port", served.port, "--no-browser", status=2)
        finally:
            process.terminate()
        assert process.wait() == 0 and not process.stderr.read()
    assert "not a results folder" in cli("view", tmp_path, status=2)
