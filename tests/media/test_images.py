import io
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from cac_edge import InputError
from cac_edge.media.images import as_frame, read_image


@pytest.fixture
def picture(belt):
    return belt[0].image[40:140, :160]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
def test_exif_orientation_is_applied(tmp_path, picture, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"羊 é{suffix}"
    Image.fromarray(np.rot90(picture)[..., ::-1]).save(path, exif=exif, lossless=True)
    np.testing.assert_array_equal(read_image(path), picture)
    np.testing.assert_array_equal(as_frame(path.read_bytes()), picture)
    np.testing.assert_array_equal(as_frame(Image.open(path)), picture)


def test_a_pil_image_is_left_as_it_was(picture):
    image = Image.fromarray(picture)
    image.getexif()[0x0112] = 6
    image.info["exif"] = image.getexif().tobytes()
    assert as_frame(image).shape == (160, 100, 3)
    assert image.size == (160, 100)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("gain", [257, 256])
def test_a_16_bit_copy_equals_the_original(tmp_path, picture, suffix, gain):
    cv2.imwrite(str(tmp_path / f"deep{suffix}"), picture.astype(np.uint16) * gain)
    assert cv2.absdiff(read_image(tmp_path / f"deep{suffix}"), picture).max() <= 1


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint16, 1), (np.uint16, 3), (np.float32, 1)])
def test_a_narrow_sensor_range_is_stretched(tmp_path, picture, dtype, channels):
    cv2.imwrite(str(tmp_path / "thermal.tif"), picture[..., :channels].astype(dtype) * 2 + 7000)
    image = read_image(tmp_path / "thermal.tif")
    assert (image.min(), image.max()) == (0, 255)
    assert np.corrcoef(image[..., 0].ravel(), picture[..., 0].ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", ".png"), ("P", ".png"), ("CMYK", ".jpg"), ("RGB", ".heic")]
)
def test_other_modes_give_the_picture(tmp_path, picture, mode, suffix):
    pillow_heif.register_heif_opener()
    Image.fromarray(picture[..., ::-1]).convert(mode).save(tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    assert cv2.absdiff(image[..., 1], picture[..., 1]).mean() < 20


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_gaps_in_a_raster_do_not_flatten_it(tmp_path, gap):
    raster = np.tile(np.linspace(290, 300, 50, dtype=np.float32), (20, 1))
    raster[:3] = gap
    cv2.imwrite(str(tmp_path / "raster.tif"), raster)
    assert read_image(tmp_path / "raster.tif")[10, :, 0] == pytest.approx(
        np.linspace(0, 255, 50), abs=1
    )


def test_twelve_bits_with_an_alpha_channel(tmp_path, picture):
    deep = np.dstack([picture.astype(np.uint16) * 16, np.full(picture.shape[:2], 65535, np.uint16)])
    cv2.imwrite(str(tmp_path / "deep.png"), deep)
    assert read_image(tmp_path / "deep.png").max() == 255
    assert read_image((tmp_path / "deep.png").read_bytes()).max() == 255


def test_heic_without_its_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"phone\.heic.*\[heic\]"):
        read_image("phone.heic")


def test_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (4, 4), (200, 0, 0, 0)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 255).all()


def test_unreadable_files_name_the_cause(tmp_path, picture):
    whole = cv2.imencode(".jpg", picture)[1].tobytes()
    for content, message in [(whole[:2000], "truncated"), (b"", "not an image")]:
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_image(tmp_path / "a.jpg")
        with pytest.raises(InputError, match=message):
            as_frame(content)
    with pytest.raises(InputError, match="truncated"):
        as_frame(Image.open(io.BytesIO(whole[:2000])))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 13000 13000 255 ")
    with pytest.raises(InputError, match="limit is 160 million"):
        read_image(tmp_path / "huge.pgm")
