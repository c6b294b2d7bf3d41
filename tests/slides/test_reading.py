import numpy as np
import openslide
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import field, spoil_tile, write_leica, write_ome, write_svs
from wsiseg import SlideError
from wsiseg.geometry import Box
from wsiseg.slides.arrays import array_slide
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import View

RGB = field()[0][:500]
PLANES = np.moveaxis(RGB, 2, 0)


def pixels(path, scale=1):
    with open_slide(path) as slide:
        view = View(slide, (scale, scale))
        return view.read(view.canvas), slide.mpp


def ngff(path):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group["0"] = PLANES
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space", "unit": "nanometer"} for a in "yx")]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 250, 250]}]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [dataset]}]


def named(*channels):
    return {"axes": "CYX", "photometric": "minisblack", "metadata": {"Channel": {"Name": list(channels)}}}


WRITERS = {
    "tiled.ome.tif": lambda path: write_ome(path, RGB, tile=(128, 128), compression="zlib", byteorder=">"),
    "16-bit.ome.tif": lambda path: write_ome(path, RGB.astype(np.uint16) * 257),
    "alpha.ome.tif": lambda path: write_ome(path, np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])),
    "planar.ome.tif": lambda path: write_ome(path, PLANES, axes="SYX", planarconfig="separate"),
    "channels.ome.tif": lambda path: write_ome(path, PLANES, **named("Red", "Green", "Blue")),
    "stack.ome.tif": lambda path: write_ome(path, np.stack([RGB // 2, RGB, RGB // 3]), axes="ZYXS"),
    "plain.TIFF": lambda path: tifffile.imwrite(path, RGB, resolution=(4e4, 4e4), resolutionunit="CENTIMETER"),
    "image.ome.zarr": ngff,
}


@pytest.mark.parametrize("name", WRITERS)
def test_lossless_formats_give_their_pixels_and_pixel_size(tmp_path, name):
    WRITERS[name](tmp_path / name)
    rgb, mpp = pixels(tmp_path / name)
    assert np.array_equal(rgb, RGB) and mpp == pytest.approx((0.25, 0.25))


def two_scenes(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(RGB, photometric="rgb")
        tiff.write(RGB[:300], photometric="rgb")


def cut_short(path):
    path.write_bytes(write_svs(path, RGB).read_bytes()[:50_000])


REFUSED = {
    "dapi.ome.tif": (lambda path: write_ome(path, PLANES, **named("DAPI", "CD3", "CD8")), "not a brightfield"),
    "grey.png": (lambda path: Image.fromarray(RGB[..., 0]).save(path), "greyscale"),
    "scenes.ome.tif": (two_scenes, "2 scenes"),
    "half.svs": (cut_short, "cut short"),
    "empty.svs": (lambda path: path.touch(), "empty"),
    "text.ndpi": (lambda path: path.write_text("hello"), "not in a format"),
    "lone.mrxs": (lambda path: path.write_text("hello"), "lone/ is missing"),
    "wide.tif": (lambda path: tifffile.imwrite(path, np.zeros((1, 1_000_001, 3), np.uint8)), "limit of 1,000,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unusable_file_is_refused_by_name(tmp_path, name):
    write, words = REFUSED[name]
    write(tmp_path / name)
    with pytest.raises(SlideError, match=f"^{name}: .*{words}"):
        open_slide(tmp_path / name)


def assert_reads_as_openslide(path):
    with openslide.OpenSlide(path) as theirs:
        expected = theirs.read_region((0, 0), 0, theirs.dimensions).convert("RGB")
    assert np.array_equal(pixels(path)[0], expected)
    assert np.abs(pixels(path, 2)[0].astype(int) - expected.reduce(2)).mean() < 2


@pytest.mark.parametrize("colours", ["rgb", "ycbcr"])
def test_the_jpeg_path_matches_openslide(tmp_path, colours):
    assert_reads_as_openslide(write_svs(tmp_path / "a.svs", RGB, colours=colours))


def test_the_jpeg_path_matches_openslide_on_a_scanners_file(shared):
    assert_reads_as_openslide(shared / "slides/CMU-1-Small-Region.svs")


def test_dicom_written_by_wsidicomizer(tmp_path):
    from wsidicomizer import WsiDicomizer

    source = tmp_path / "a.tif"
    tifffile.imwrite(source, RGB, tile=(256, 256), resolution=(4e4, 4e4), resolutionunit="CENTIMETER")
    [first, *_] = WsiDicomizer.convert(source, tmp_path / "dicom", tile_size=256, workers=1)
    rgb, mpp = pixels(tmp_path / first)
    assert np.abs(rgb.astype(int) - RGB).mean() < 4 and mpp == pytest.approx((0.25, 0.25))


def test_what_was_not_scanned_is_glass(tmp_path):
    rgb = pixels(write_leica(tmp_path / "a.scn", RGB, (1500, 1200), (700, 300)))[0]
    assert np.array_equal(rgb[300:800, 700:1212], RGB) and (rgb[:300] == 255).all()
    Image.fromarray(np.zeros((8, 8, 4), np.uint8)).save(tmp_path / "clear.png")
    assert (pixels(tmp_path / "clear.png")[0] == 255).all()


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_missing_tiles_are_glass(tmp_path, compression):
    tiles = iter([RGB[:256, :256], None, None, RGB[:256, :256]])
    write_ome(tmp_path / "a.tif", tiles, shape=(512, 512, 3), dtype="u1", tile=(256, 256), compression=compression)
    rgb = pixels(tmp_path / "a.tif")[0]
    assert (rgb[:256, 256:] == 255).all() and rgb[:256, :256].mean() < 200


def test_a_bad_tile_does_not_poison_openslide(tmp_path):
    spoil_tile(write_leica(tmp_path / "a.scn", RGB, (600, 600), (0, 0)), 3)
    with open_slide(tmp_path / "a.scn") as slide:
        rgb = View(slide, (1, 1)).read(slide.bounds, unreadable := [])
    assert unreadable == [Box(256, 256, 512, 500)] and np.array_equal(rgb[:256], RGB[:256])


def test_a_level_is_chosen_with_a_tolerance(shared):
    with open_slide(shared / "slides/luna-1065626.svs") as slide:
        assert View(slide, (4, 4)).scale == slide.levels[1].downsample != (4, 4)


@given(st.floats(0.5, 5), st.floats(0.5, 5), st.integers(-20, 60), st.integers(-20, 60))
def test_a_pixel_does_not_depend_on_the_box_it_is_read_in(scale_x, scale_y, x, y):
    view = View(array_slide("a", "numpy", [RGB[:301, :299]], "YXC"), (scale_x, scale_y))
    outer, box = Box(-20, -20, 100, 100), Box(x, y, x + 33, y + 37)
    assert np.array_equal(view.read(box), view.read(outer)[box.within(outer)])
