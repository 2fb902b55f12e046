import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from PIL.PngImagePlugin import PngInfo

import refpiggy as rp
from refpiggy.imagefiles import ImageFile, encoded, find_images, read_image, read_size

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def random_samples(shape, dtype):
    values = np.random.default_rng(0).random(shape)
    if np.dtype(dtype).kind in "iu":
        return (values * np.iinfo(dtype).max).astype(dtype)
    return values > 0.5 if dtype is bool else values.astype(dtype)


def copied(path):
    (copy := path.with_name(f"copy{path.suffix}")).write_bytes(encoded(read_image(path)))
    return copy


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_png_keeps_every_bit(tmp_path, dtype, channels):
    samples = random_samples((5, 7, *channels), dtype)
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples))
    assert read_image(path).has_alpha == (channels in [(2,), (4,)])
    again = imagecodecs.png_decode(copied(path).read_bytes())
    np.testing.assert_array_equal(again, samples, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "options", "read_as"),
    [
        ((5, 7), {"compression": "lzw"}, (1, 5, 7, 1)),
        ((5, 7), {"byteorder": ">", "photometric": "miniswhite"}, (1, 5, 7, 1)),
        ((5, 7, 4), {"photometric": "rgb", "compression": "zlib"}, (1, 5, 7, 4)),
        ((3, 5, 7), {"photometric": "rgb", "planarconfig": "separate"}, (1, 5, 7, 3)),
        ((3, 5, 7), {"photometric": "minisblack"}, (3, 5, 7, 1)),
        ((2, 6, 5, 7), {"ome": True}, (12, 5, 7, 1)),
        ((2, 5, 7, 3), {"photometric": "rgb", "tile": (16, 16)}, (2, 5, 7, 3)),
    ],
)
def test_tiff_keeps_samples_and_axes(tmp_path, dtype, shape, options, read_as):
    tifffile.imwrite(path := tmp_path / "a.tif", samples := random_samples(shape, dtype), **options)
    assert read_image(path).samples.shape == read_size(path)[:4] == read_as
    np.testing.assert_array_equal(tifffile.imread(copied(path)), samples, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">u2", np.int64, np.float16, np.float64])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3)])
def test_npy_keeps_type_and_shape(tmp_path, dtype, shape):
    np.save(path := tmp_path / "a.npy", samples := np.asfortranarray(random_samples(shape, dtype)))
    np.testing.assert_array_equal(np.load(copied(path)), samples, strict=True)


@pytest.mark.parametrize(
    ("name", "options"), [("a.png", {}), ("a.tif", {}), ("a.tif", {"compression": "group4"})]
)
def test_one_bit_stays_one_bit(tmp_path, name, options):
    bits = random_samples((5, 11), bool)
    Image.fromarray(bits).save(path := tmp_path / name, **options)
    np.testing.assert_array_equal(read_image(path).grey(), bits)
    with Image.open(copied(path)) as again:
        np.testing.assert_array_equal(np.asarray(again), bits, strict=True)


@pytest.mark.parametrize(
    ("name", "options", "mode"),
    [("a.png", {}, "RGB"), ("a.png", {"transparency": 2}, "RGBA"), ("a.tif", {}, "RGB")],
)
def test_palettes_are_read_as_their_colours(tmp_path, name, options, mode):
    picture = Image.fromarray(random_samples((5, 7, 3), np.uint8)).quantize(9)
    picture.save(path := tmp_path / name, **options)
    with Image.open(path) as original, Image.open(copied(path)) as again:
        np.testing.assert_array_equal(np.asarray(again), np.asarray(original.convert(mode)))


def test_one_picture_is_one_grey_image_however_it_is_saved(tmp_path):
    picture = Image.fromarray(levels := random_samples((5, 7), np.uint8))
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        picture.convert(mode).save(tmp_path / f"{mode}.png")
    picture.save(tmp_path / "really a PNG.JPG", "PNG")
    picture.convert("CMYK").save(tmp_path / "inks.tif")
    Image.fromarray(levels.astype(np.uint16) * 257).save(tmp_path / "sixteen bits é.PNG")
    tifffile.imwrite(tmp_path / "scan.TIFF", ~levels, photometric="miniswhite")
    np.save(tmp_path / "float.npy", levels / 255)
    paths = find_images(tmp_path)
    assert len(paths) == 10
    for path in paths:
        np.testing.assert_allclose(read_image(path).grey(), levels / 255, atol=1e-15)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_upright_once(tmp_path, suffix, orientation):
    (exif := Image.Exif())[274] = orientation
    picture = Image.fromarray(random_samples((8, 16, 3), np.uint8))
    picture.save(path := tmp_path / f"a{suffix}", exif=exif, dpi=(100, 200))
    with Image.open(path) as original, Image.open(copied(path)) as again:
        shown = np.asarray(ImageOps.exif_transpose(original))
        np.testing.assert_array_equal(read_image(path).samples[0], shown)
        np.testing.assert_allclose(np.asarray(ImageOps.exif_transpose(again)), shown, atol=9)
        dpi = (200, 100) if orientation > 4 else (100, 200)
        assert tuple(map(float, again.info["dpi"])) == pytest.approx(dpi, abs=0.1)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.png", "RGB"), ("a.png", "I;16"), ("a.tif", "RGB")]
)
def test_profile_and_resolution_are_kept(tmp_path, name, mode):
    Image.new(mode, (7, 5)).save(path := tmp_path / name, icc_profile=PROFILE, dpi=(300, 300))
    with Image.open(copied(path)) as again:
        assert (again.mode, again.info["icc_profile"]) == (mode, PROFILE)
        assert float(again.info["dpi"][0]) == pytest.approx(300, abs=0.1)


def test_png_keeps_gamma_and_text(tmp_path):
    (chunks := PngInfo()).add(b"gAMA", struct.pack(">I", 100_000))
    chunks.add_text("Author", "Zoë")
    Image.new("I;16", (7, 5)).save(path := tmp_path / "a.png", pnginfo=chunks)
    with Image.open(copied(path)) as again:
        assert (again.info["gamma"], again.info["Author"]) == (1, "Zoë")


def test_a_camera_jpeg_with_a_preview_or_broken_exif_gives_its_picture(tmp_path):
    picture = Image.new("RGB", (16, 8), (90, 90, 90))
    picture.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture.resize((4, 2))])
    picture.save(tmp_path / "b.jpg", exif=b"Exif\0\0nonsense")
    for path in find_images(tmp_path):
        np.testing.assert_array_equal(read_image(copied(path)).samples, np.full((1, 8, 16, 3), 90))


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    Image.new("CMYK", (8, 8), (200, 30, 0, 90)).save(path := tmp_path / "a.jpg")
    with Image.open(copied(path)) as again:
        assert again.getpixel((0, 0)) == pytest.approx((200, 30, 0, 90), abs=2)


@given(st.sampled_from(["u1", "u2", "i2", "u8", "i8", "f2"]), st.floats(1e19, 1e200))
def test_storing_clips_and_never_wraps(dtype, huge):
    image = ImageFile("a", ".npy", np.zeros((1, 1, 2, 1), dtype))
    image.set_plane(0, 0, np.array([[-huge, huge]]))
    limits = np.finfo(dtype) if dtype == "f2" else np.iinfo(dtype)
    assert image.samples.ravel().tolist() == pytest.approx([limits.min, limits.max], rel=1e-12)


def test_what_could_be_misread_is_refused_by_name(tmp_path):
    frames = [Image.new("L", (7, 5), level) for level in (0, 9)]
    frames[0].save(tmp_path / "animation.png", save_all=True, append_images=frames[1:])
    frames[0].save(tmp_path / "differ.tif", save_all=True, append_images=[Image.new("L", (3, 3))])
    tifffile.imwrite(tmp_path / "missing.tif", np.zeros((6, 5, 7), "u1"), truncate=True)
    np.save(tmp_path / "stack.npy", np.zeros((6, 5, 7)))
    np.save(tmp_path / "clearly.npy", np.zeros((3, 8, 3)))
    np.save(tmp_path / "object.npy", np.array([[print]]))
    np.save(tmp_path / "no pixels.npy", np.zeros((0, 4)))
    (tmp_path / "empty.png").touch()
    (tmp_path / "not a PNG.png").write_text("<html>")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} .*{path.stem}"):
            read_image(path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".npy"])
def test_truncated_files_are_refused(tmp_path, suffix):
    samples, path = random_samples((64, 64), np.uint8), tmp_path / f"cut{suffix}"
    np.save(path, samples) if suffix == ".npy" else Image.fromarray(samples).save(path)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(ValueError, match=f"{path.name} cannot be read"):
        read_image(path)


def test_a_decompression_bomb_is_refused_from_its_header(tmp_path):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 50_000, 50_000, 1, 0, 0, 0, 0))
    (path := tmp_path / "bomb.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b"")
    )
    with pytest.raises(rp.TooLarge, match=r"bomb.png has 50,000 × 50,000 pixels.* 20.0 GB"):
        read_image(path)


def test_finding_skips_stray_files_and_lists_each_image_once(tmp_path):
    (tmp_path / "sub").mkdir()
    images = [tmp_path / name for name in ("B.JPG", "a é.png", "sub/c.npy")]
    for path in [*images, *(tmp_path / name for name in ("._a.png", "Thumbs.db", "notes.txt"))]:
        path.touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert find_images([images[2], tmp_path]) == images
    with pytest.raises(FileNotFoundError, match="absent"):
        find_images([tmp_path / "absent"])
