import cv2
import numpy as np
import pytest
from PIL import Image

from dmp_jax.common.errors import InputError
from dmp_jax.media.indexed import PALETTE, write_mask
from dmp_jax.prompts.masks import read_mask
from tests.support import scene


def discs(colours, soft=False):
    """Two touching discs on black; `soft` anti-aliases their edges."""
    scale = 4 if soft else 1
    image = np.zeros((60 * scale, 90 * scale, 3), np.uint8)
    for x, colour in zip((30, 55), colours, strict=True):
        cv2.circle(image, (x * scale + scale // 2, 30 * scale + scale // 2), 18 * scale, colour, -1)
    return cv2.resize(image, (90, 60), interpolation=cv2.INTER_AREA)


TWO = discs([(1, 1, 1), (2, 2, 2)])[..., 0]
ONE = (TWO > 0).astype(np.uint8)
WHITE, RED, BLUE = (255, 255, 255), (230, 20, 20), (20, 60, 240)
SOFT = discs([WHITE, WHITE], soft=True)[..., 0]
PHOTO = np.ascontiguousarray(scene(1)[0][0, 70:130, :90])


def palette(ids, colours):
    image = Image.fromarray(ids)
    image.putpalette(np.uint8(colours).tobytes())
    return image


EXACT = {
    "palette with gaps": (palette(TWO * 3, PALETTE), TWO * 3),
    "another tool's palette": (palette(TWO, [(0, 0, 0), BLUE, RED]), TWO),
    "palette with white first": (palette(1 - ONE, [WHITE, (0, 0, 0)]), ONE),
    "palette with void": (palette(np.where(TWO == 2, 255, TWO), PALETTE), TWO % 2),
    "grey ids": (TWO, TWO),
    "grey ids with void": (np.where(TWO == 2, 255, TWO), TWO % 2),
    "bright grey ids": (TWO * 100, TWO * 100),
    "0/1": (ONE, ONE),
    "0/255": (ONE * 255, ONE),
    "one bit": (ONE > 0, ONE),
    "16 bits": (ONE.astype(np.uint16) * 65535, ONE),
    "16-bit ids": (TWO.astype(np.uint16), TWO),
    "grey with opaque alpha": (np.dstack([ONE * 255, ONE * 0 + 255]), ONE),
    "DAVIS colours": (PALETTE[TWO * 2], TWO * 2),
    "own colours": (discs([RED, BLUE]), TWO),
    "paint on a clear layer": (np.dstack([discs([RED, BLUE]), ONE * 128]), TWO),
    "black paint on a clear layer": (np.dstack([PHOTO * 0, ONE * 255]), ONE),
    "cut-out": (np.dstack([PHOTO, ONE * 255]), ONE),
}
ROUGH = {
    "soft.png": (SOFT, ONE),
    "feathered.png": (cv2.GaussianBlur(ONE * 255, None, 1.5), ONE),
    "soft palette.png": (Image.fromarray(SOFT).convert("RGB").quantize(16), ONE),
    "soft colours.png": (discs([RED, BLUE], soft=True), TWO),
    "soft cut-out.png": (np.dstack([PHOTO, SOFT]), ONE),
    "white.jpg": (ONE * 255, ONE),
    "colours.jpg": (discs([RED, BLUE]), TWO),
}


def saved(image, path):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path)
    return path


@pytest.mark.parametrize("kind", EXACT)
def test_hard_edged_masks_are_read_exactly(kind, tmp_path):
    image, expected = EXACT[kind]
    np.testing.assert_array_equal(read_mask(saved(image, tmp_path / "m.png")), expected)


@pytest.mark.parametrize("name", ROUGH)
def test_soft_edges_make_no_extra_objects(name, tmp_path):
    image, expected = ROUGH[name]
    mask = read_mask(saved(image, tmp_path / name))
    assert set(np.unique(mask)) == set(np.unique(expected))
    assert (mask != expected).sum() < 0.05 * ONE.sum()


def test_a_thin_stroke_is_an_object(tmp_path):
    image = discs([RED, RED])
    image[2, 5:80] = BLUE
    assert (read_mask(saved(image, tmp_path / "m.png")) == 2).sum() == 75


@pytest.mark.parametrize("seed", range(3))
def test_what_is_written_is_read_back(seed, tmp_path):
    ids = np.random.default_rng(seed).integers(255, size=(9, 7), dtype=np.uint8)
    write_mask(tmp_path / "m.png", ids)
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png"), ids)
    assert Image.open(tmp_path / "m.png").getpalette()[:15] == [
        0,
        0,
        0,
        128,
        0,
        0,
        0,
        128,
        0,
        128,
        128,
        0,
        0,
        0,
        128,
    ]


def test_ambiguous_images_are_refused(tmp_path):
    with pytest.raises(InputError, match="looks like a picture"):
        read_mask(saved(PHOTO, tmp_path / "m.png"))
    with pytest.raises(InputError, match="no background"):
        read_mask(saved(255 - discs([RED, BLUE]), tmp_path / "m.png"))


def test_a_real_mask_with_void(shared):
    assert np.bincount(read_mask(shared / "awkward/mask_with_void_255.png").ravel()).tolist() == [
        392543,
        17015,
        362,
    ]
