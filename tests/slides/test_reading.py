import struct
import zlib

import cv2
import imagecodecs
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
from wsiseg.slides.samples import pixels_of
from wsiseg.slides.slide import View

RGB = field()[0][:500]
PLANES = np.moveaxis(RGB, 2, 0)


def pixels(path, scale=1):
    with open_slide(path) as slide:
        view = View(slide, (scale, scale))
        return view.read(view.canvas), slide.mpp


def ngff(path, name="a", planes=PLANES):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group["0"] = planes
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space", "unit": "nanometer"} for a in "yx")]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 250, 250]}]}
    group.attrs["multiscales"] = [{"version": "0.4", "name": name, "axes": axes, "datasets": [dataset]}]


def collection(path):
    zarr.open_group(path, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    for index, name in enumerate(["macrophages.svs", "mask image", "thumbnail"]):
        ngff(path / str(index), name, PLANES[:, : len(RGB) - 100 * index])


def series(path, *others):
    """The slide, and after it some named images that have no pixel size."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(RGB, metadata={"Name": "macro 1.svs", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25})
        for name, rgb in others:
            tiff.write(rgb, metadata={"Name": name})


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
    "10-bit.ome.tif": lambda path: write_ome(path, np.rint(RGB * (1023 / 255)).astype("u2"), tile=(128, 128)),
    "14-bit.ome.tif": lambda path: write_ome(path, np.rint(RGB * (16383 / 255)).astype("u2")),
    "spare.ome.tif": lambda path: write_ome(path, np.dstack([RGB, 0 * RGB[..., 0]]), extrasamples=["unspecified"]),
    "unnamed.ome.tif": lambda path: write_ome(path, PLANES, **named("Channel 0", "Channel 1", "Channel 2")),
    "reversed.ome.tif": lambda path: write_ome(path, PLANES[::-1], **named("Blue", "Green", "Red")),
    "cmyk.tif": lambda path: Image.fromarray(RGB).convert("CMYK").save(path, dpi=(101600, 101600)),
    "imagej.tif": lambda path: tifffile.imwrite(
        path, RGB, imagej=True, resolution=(4, 4), metadata={"unit": "Microns"}
    ),
    "composite.tif": lambda path: tifffile.imwrite(
        path, PLANES, imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    ),
    "other-maker.svs": lambda path: tifffile.imwrite(path, RGB, description="Maker |MPP = 0,25|x", metadata=None),
    "flattened.ome.tif": lambda path: series(path, ("Series 2", RGB[::2, ::2]), ("Series 3", RGB[:90, :200])),
    "named.ome.tif": lambda path: series(path, ("a.vsi - mask image", RGB[:400]), ("thumbnail", RGB[:300])),
    "collection.ome.zarr": collection,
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


def small_second_scene(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for rgb in (RGB, RGB[:125, :128]):
            tiff.write(rgb, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25})


def huge_png(path):
    """Only its header is read."""
    header = b"IHDR" + struct.pack(">IIBBBBB", 14000, 14000, 8, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT")


def cut_short(path):
    path.write_bytes(write_svs(path, RGB).read_bytes()[:50_000])


REFUSED = {
    "dapi.ome.tif": (lambda path: write_ome(path, PLANES, **named("DAPI", "CD3", "CD8")), "not a brightfield"),
    "grey.png": (lambda path: Image.fromarray(RGB[..., 0]).save(path), "greyscale"),
    "scenes.ome.tif": (two_scenes, "2 scenes"),
    "small-scene.ome.tif": (small_second_scene, "2 scenes"),
    "a.vsi": (two_scenes, "Olympus VSI.*bioformats2raw"),
    "a.isyntax": (lambda path: path.write_text("hello"), "isyntax2raw"),
    "huge.png": (huge_png, "limit of 178 megapixels.*vips"),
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


def test_ycbcr_is_converted_and_planes_that_are_only_called_so_are_not(tmp_path):
    ycbcr = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    tifffile.imwrite(tmp_path / "a.tif", ycbcr, photometric="ycbcr", subsampling=(1, 1), compression="lzw")
    for name, stored in (("b.tif", RGB), ("c.tif", ycbcr)):
        planes = (imagecodecs.jpeg8_encode(np.pad(plane, ((0, 12), (0, 0))), 98) for plane in np.moveaxis(stored, 2, 0))
        options = {"tile": (512, 512), "compression": "jpeg", "photometric": "rgb", "planarconfig": "separate"}
        tifffile.imwrite(tmp_path / name, planes, shape=PLANES.shape, dtype="u1", **options)
        with tifffile.TiffFile(tmp_path / name, mode="r+") as tiff:
            tiff.pages[0].tags["PhotometricInterpretation"].overwrite(6)
    for name in ("a.tif", "b.tif", "c.tif"):
        assert np.abs(pixels(tmp_path / name)[0].astype(int) - RGB).mean() < 1.5


def test_twelve_bits_in_a_png_and_cmyk_in_memory_are_rgb(tmp_path):
    imagecodecs.imwrite(tmp_path / "a.png", np.rint(RGB * (4095 / 255)).astype("u2"))
    assert np.array_equal(pixels(tmp_path / "a.png")[0], RGB)
    assert np.array_equal(pixels_of(Image.fromarray(RGB).convert("CMYK")), RGB)


def test_a_sparse_tiff_has_the_bounds_that_openslide_gives_it(tmp_path):
    tiles = iter([b"", b"", b"", zlib.compress(RGB[:256, :256].tobytes())])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(512, 512, 3), dtype="u1", tile=(256, 256), compression="zlib")
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.bounds == Box(256, 256, 512, 512)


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


def write_jpeg_2000(path, compression, rgb=RGB, **options):
    tiles = np.pad(rgb, ((0, 12), (0, 0), (0, 0))).reshape(2, 256, 2, 256, 3).swapaxes(1, 2).reshape(4, 256, 256, 3)
    options = {"codecformat": "j2k", "reversible": False} | options
    tifffile.imwrite(
        path, (imagecodecs.jpeg2k_encode(tile, 50, **options) for tile in tiles), shape=rgb.shape, dtype="u1",
        tile=(256, 256), compression=compression, photometric="rgb", metadata=None,
        description="Aperio |MPP = 0.25" if path.suffix == ".svs" else "",
    )  # fmt: skip
    return path


YCBCR = cv2.cvtColor(RGB, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
JPEG_2000 = {
    "rgb.svs": (2, 33005, RGB, {}),
    "boxed.tif": (2, 33003, RGB, {"codecformat": "jp2"}),
    "full-chroma.svs": (1, 33003, YCBCR, {"mct": False}),
    "no-wavelet.svs": (1, 33005, RGB, {"resolutions": 1}),
}


@pytest.mark.parametrize("name", JPEG_2000)
def test_jpeg_2000_is_halved_in_the_decoder_where_that_gives_the_same_pixels(tmp_path, name):
    levels, compression, stored, options = JPEG_2000[name]
    path = write_jpeg_2000(tmp_path / name, compression, stored, **options)
    with open_slide(path) as slide:
        assert len(slide.levels) == levels
    assert np.abs(pixels(path, 2)[0].astype(int) - Image.fromarray(RGB).reduce(2)).mean() < 1.3


@pytest.mark.parametrize("name", ["luna-1065626.svs", "tcga-cr-7395-01a-01-ts1.svs"])
def test_halved_jpeg_2000_matches_openslide_on_scanners_files(shared, name):
    with open_slide(shared / "slides" / name) as slide, openslide.OpenSlide(shared / "slides" / name) as theirs:
        thumbnail = View(slide, (32, 32))
        y, x = np.unravel_index(thumbnail.read(thumbnail.canvas)[..., 1].argmin(), thumbnail.canvas.shape)
        box = Box(16 * x, 16 * y, 16 * x + 1, 16 * y + 1).grow(150) & View(slide, (2, 2)).canvas
        expected = theirs.read_region((2 * box.left, 2 * box.top), 0, box.scale(2, 2).shape[::-1]).convert("RGB")
        assert slide.levels[1].downsample == (2, 2)
        assert np.abs(slide.levels[1].read(box).astype(int) - expected.reduce(2)).mean() < 3


def test_a_bad_jpeg_2000_tile_is_reported(tmp_path):
    spoil_tile(write_jpeg_2000(tmp_path / "a.svs", 33005), 3)
    with open_slide(tmp_path / "a.svs") as slide:
        view = View(slide, (2, 2))
        view.read(view.canvas, unreadable := [])
    assert unreadable == [Box(128, 128, 256, 250)]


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


def test_a_level_that_was_rounded_down_keeps_its_whole_scale(shared):
    with open_slide(shared / "slides/luna-1065626.svs") as slide:
        assert View(slide, (4.1, 4.1)).scale == slide.levels[2].downsample == (4, 4)


@given(st.floats(0.5, 5), st.floats(0.5, 5), st.integers(-20, 60), st.integers(-20, 60))
def test_a_pixel_does_not_depend_on_the_box_it_is_read_in(scale_x, scale_y, x, y):
    view = View(array_slide("a", "numpy", [RGB[:301, :299]], "YXC"), (scale_x, scale_y))
    outer, box = Box(-20, -20, 100, 100), Box(x, y, x + 33, y + 37)
    assert np.array_equal(view.read(box), view.read(outer)[box.within(outer)])
