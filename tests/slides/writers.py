"""Pyramids in the layouts that scanners and converters write. Each takes levels of 0.25, 0.5, ... µm/px."""

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
import zarr

TILE = 128


def shrunk(rgb, factor):
    """An exact fraction; the pixels that are left over are dropped."""
    height, width = (side // factor for side in rgb.shape[:2])
    return cv2.resize(rgb[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)


def padded(rgb, value=0):
    return np.pad(rgb, [(0, -side % TILE) for side in rgb.shape[:2]] + [(0, 0)], constant_values=value)


def jpeg_tiles(rgb, **options):
    whole = np.pad(rgb, [(0, -side % TILE) for side in rgb.shape[:2]] + [(0, 0)], "edge")
    return [
        bytes(imagecodecs.jpeg8_encode(whole[y : y + TILE, x : x + TILE].copy(), 97, **options))
        for y in range(0, len(whole), TILE)
        for x in range(0, whole.shape[1], TILE)
    ]


def ome_tiff(folder, levels):
    with tifffile.TiffWriter(path := folder / "a.ome.tif") as tiff:
        options = {"tile": (TILE, TILE), "photometric": "rgb", "compression": "zstd"}
        tiff.write(levels[0], subifds=len(levels) - 1, metadata={"PhysicalSizeX": 0.25}, **options)
        for level in levels[1:]:
            tiff.write(level, subfiletype=1, **options)
    return path


def flattened(folder, levels):
    with tifffile.TiffWriter(path := folder / "a.ome.tif") as tiff:
        for index, level in enumerate(levels):
            metadata = {} if index else {"PhysicalSizeX": 0.25}
            tiff.write(np.moveaxis(level, 2, 0), photometric="rgb", planarconfig="separate", metadata=metadata)
    return path


def ome_zarr(folder, levels):
    group, datasets = zarr.open_group(path := folder / "a.ome.zarr", mode="w", zarr_format=2), []
    for index, level in enumerate(levels):
        group[str(index)] = np.moveaxis(level, 2, 0)
        scale = [1, *np.divide(levels[0].shape[:2], level.shape[:2]) / 4]
        datasets.append({"path": str(index), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    axes = [{"name": "c"}, *({"name": axis, "unit": "micrometer"} for axis in "yx")]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    return path


def svs(folder, levels, empty=()):
    """`empty` are the tiles that every coarse level leaves out."""
    with tifffile.TiffWriter(path := folder / "a.svs") as tiff:
        for index, level in enumerate(levels):
            tiles = [b"" if index and place in empty else tile for place, tile in enumerate(jpeg_tiles(level))]
            options = {"tile": (TILE, TILE), "compression": "jpeg", "description": "Aperio |MPP = 0.25"}
            tiff.write(iter(tiles), shape=level.shape, dtype="u1", metadata=None, **options)
    return path


def dataset(**values):
    made = pydicom.Dataset()
    made.update(values)
    return made


def dicom_file(path, shape, frames, mpp=0.25, fragments=1, **values):
    usual = {
        "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage, "SOPInstanceUID": pydicom.uid.generate_uid(),
        "SeriesInstanceUID": "1.2.3", "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"], "SamplesPerPixel": 3,
        "DimensionOrganizationType": "TILED_FULL", "Rows": TILE, "Columns": TILE, "NumberOfFrames": len(frames),
        "TotalPixelMatrixRows": shape[0], "TotalPixelMatrixColumns": shape[1], "BitsAllocated": 8,
        "PhotometricInterpretation": "YBR_FULL", "PixelData": pydicom.encaps.encapsulate(frames, fragments),
        "SharedFunctionalGroupsSequence": [dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[mpp / 1000] * 2)])],
    }  # fmt: skip
    made = dataset(**usual | values)
    made.file_meta = pydicom.dataset.FileMetaDataset()
    made.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    made.save_as(path, enforce_file_format=True)
    return path


def dicom(folder, levels):
    for index, level in enumerate(levels):
        dicom_file(folder / f"{index}.dcm", level.shape, jpeg_tiles(level, subsampling="444"), 0.25 * 2**index)
    return folder / "0.dcm"
