"""From stored samples, of any depth and colour model, to 8-bit RGB."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wsiseg.slides.slide import Rgb

CAMERA_BITS = (8, 10, 12, 14, 16)
# Rows give red, green and blue from Y, Cb and Cr about their zeros, as in JPEG.
FROM_YCBCR = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
FULL_RANGE = (0, 255, 128, 255, 128, 255)


def white_of(samples: NDArray[Any]) -> int:
    """The largest value that 16-bit samples can have. Cameras fill 10, 12 or 14 bits, and files seldom say so."""
    brightest = samples.max(initial=0, where=samples < 65535)  # That value marks what was not scanned.
    return next((1 << bits) - 1 for bits in CAMERA_BITS if 0 < brightest < 1 << bits or bits == 16)


def to_bytes(samples: NDArray[Any], white: int) -> NDArray[np.uint8]:
    if white == 255 and samples.dtype == np.uint8:
        return samples
    return np.asarray(np.rint(samples * np.float32(255 / white)).clip(0, 255), np.uint8)


def flatten(pixels: NDArray[np.uint8]) -> Rgb:
    """RGB as it is, or RGBA on white: transparent is glass."""
    if pixels.shape[2] == 3:
        return pixels
    rgb, alpha = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), np.uint8), pixels[..., 3]
    if alpha.min() < 255:
        rgb = np.asarray(255 - cv2.multiply(255 - rgb, cv2.merge([alpha] * 3), scale=1 / 255), np.uint8)
    return rgb


def from_cmyk(pixels: NDArray[np.uint8]) -> Rgb:
    return np.asarray(
        cv2.multiply(255 - pixels[..., :3], cv2.merge([255 - pixels[..., 3]] * 3), scale=1 / 255), np.uint8
    )


def from_ycbcr(pixels: NDArray[np.uint8], ranges: tuple[float, ...] = FULL_RANGE) -> Rgb:
    """`ranges` are the codes for zero and for the largest value of each sample, as in TIFF's ReferenceBlackWhite."""
    zero, largest = np.reshape(ranges, (3, 2)).T
    matrix = FROM_YCBCR * (255, 127, 127) / (largest - zero)
    affine = np.column_stack([matrix, -matrix @ zero])
    return np.asarray(cv2.transform(np.ascontiguousarray(pixels[..., :3]), affine), np.uint8)


def looks_like_ycbcr(samples: NDArray[Any]) -> bool:
    """Whether (n, 3) 8-bit samples are YCbCr: the brightest of them are glass, so their chroma is in the middle."""
    first, second, third = samples[samples[:, 0] >= np.percentile(samples[:, 0], 99)].mean(0)[:3]
    return bool(abs(second - 128) < 20 and abs(third - 128) < 20 and first - second > 30)


def pixels_of(image: Any) -> NDArray[Any]:
    """An array as it is, or a Pillow image of any colour model as RGB or RGBA. Grey stays grey."""
    if isinstance(image, Image.Image) and Image.getmodebase(image.mode) != "L":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)
