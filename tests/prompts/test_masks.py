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


def added(image, where, value):
    image = image.copy()
    image[where] = value
    return image


DAB = 17 * np.outer(np.hanning(9), np.hanning(9))
RIM = cv2.morphologyEx(ONE, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 5)))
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
    "black and red on a clear layer": (np.dstack([discs([(0, 0, 0), RED]), ONE * 255]), TWO),
    "white and a stray pixel": (added(ONE * 255, np.s_[2, 2], 1), ONE),
    "white and a faint dab": (added(ONE * 255, np.s_[:9, :9], DAB), ONE),
    "grey and white": (np.uint8([0, 50, 255])[TWO], np.uint8([0, 50, 255])[TWO]),
    "black on white": (255 - ONE * 255, ONE),
    "colours on white": (np.uint8([WHITE, RED, BLUE])[TWO], TWO),
    "palette with black twice": (palette(added(ONE, np.s_[:9], 2), [(0,) * 3, RED, (0,) * 3]), ONE),
}
ROUGH = {
    "soft.png": (SOFT, ONE),
    "feathered.png": (cv2.GaussianBlur(ONE * 255, None, 1.5), ONE),
    "soft palette.png": (Image.fromarray(SOFT).convert("RGB").quantize(16), ONE),
    "soft colours.png": (discs([RED, BLUE], soft=True), TWO),
    "soft cut-out.png": (np.dstack([PHOTO, SOFT]), ONE),
    "white.jpg": (ONE * 255, ONE),
    "colours.jpg": (discs([RED, BLUE]), TWO),
    "colours.webp": (discs([RED, BLUE]), TWO),
    "soft colours.gif": (discs([RED, RED], soft=True), ONE),
    "outlined on white.png": (np.uint8([WHITE, RED, (0, 0, 0)])[np.maximum(ONE, 2 * RIM)], ONE),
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


@pytest.mark.parametrize("seed", range(4))
def test_any_mask_that_is_written_reads_back_equal(seed, tmp_path):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        ids = rng.choice(
            [0, 1, 255, *rng.integers(256, size=rng.choice([0, 2, 60]))], rng.integers(1, 64)
        )
        blocks = rng.choice(ids[: rng.choice([1, 2, 64])], rng.integers(1, 12, 2)).astype(np.uint8)
        mask = np.kron(blocks, np.ones(rng.integers(1, 6, 2), np.uint8))
        write_mask(tmp_path / "m.png", mask)
        np.testing.assert_array_equal(read_mask(tmp_path / "m.png"), mask, strict=True)
    with Image.open(tmp_path / "m.png") as image:
        assert image.getpalette()[:12] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (PHOTO, "no background"),
        (PHOTO * ONE[..., None], "looks like a picture"),
        (added(added(PHOTO, np.s_[:12], 0), TWO == 1, RED), "looks like a picture"),
        (added(ONE * 0, np.s_[:38], 255), "black on white or white on black"),
        (added(ONE, np.s_[:5, :5], 255), "too dark to see"),
    ],
)
def test_ambiguous_images_are_refused_by_name(image, cause, tmp_path):
    with pytest.raises(InputError, match=rf"m\.png: .*{cause}"):
        read_mask(saved(image, tmp_path / "m.png"))


def test_a_real_mask_with_void(shared):
    assert np.bincount(read_mask(shared / "awkward/mask_with_void_255.png").ravel()).tolist() == [
        392543,
        17015,
        362,
    ]
