import av
import numpy as np
import pytest

from cac_edge import InputError
from cac_edge.media.sources import first_frame, open_source
from cac_edge.outputs.video import VideoWriter


def write(path, times):
    """Brightness gives each frame's number, and noise gives the file some bulk."""
    writer, rng = VideoWriter(path, 25), np.random.default_rng(0)
    for index, time in enumerate(times):
        writer.write(rng.integers(0, 41, (48, 64, 1), np.uint8).repeat(3, 2) + 4 * index, time)
    writer.close()
    return path


def test_every_frame_comes_in_order_with_its_own_time(tmp_path):
    times = [0, 0.04, 0.08, 0.5, 0.54, 2]
    source = open_source(write(tmp_path / "дрон: 1.mp4", times))
    frames = list(source.frames)
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert [round((frame.image.mean() - 20) / 4) for frame in frames] == list(range(6))
    assert source.problems == []


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = write(tmp_path / "old.mkv", [0, 0.04])
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert len(list(open_source(path).frames)) == 2


def test_time_keeps_rising_when_timestamps_restart(tmp_path):
    part = write(tmp_path / "part.ts", np.arange(10) / 25).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    times = [frame.time for frame in open_source(tmp_path / "joined.ts").frames]
    assert times == pytest.approx(np.arange(20) / 25)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_the_display_matrix_is_applied(tmp_path, turns, mirrored):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :32] = 255
    with av.open(tmp_path / "turned.mp4", "w") as container:
        stream = container.add_stream("libx264", width=64, height=48)
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")) + stream.encode())
    expected = np.rot90(image, turns)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(first_frame(tmp_path / "turned.mp4") > 127, expected > 127)


def test_a_cut_file_gives_what_it_has_and_says_so(tmp_path):
    path = write(tmp_path / "cut.mkv", np.arange(50) / 25)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source = open_source(path)
    assert 10 < len(list(source.frames)) < 40
    assert "ends early" in source.problems[-1]


def test_damage_in_the_middle_is_passed_and_reported(tmp_path):
    path = write(tmp_path / "damaged.mp4", np.arange(50) / 25)
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 1500] = bytes(1500)
    path.write_bytes(content)
    source = open_source(path)
    assert list(source.frames)[-1].time == pytest.approx(49 / 25)
    assert "damaged" in source.problems[0]


def test_files_that_are_not_video(tmp_path):
    whole = write(tmp_path / "whole.mp4", np.arange(9) / 25).read_bytes()
    for name, content, message in [
        ("cut.mp4", whole[: len(whole) // 2], "cut short"),
        ("notes.txt", b"some notes\n" * 200, "no video"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=message):
            open_source(tmp_path / name)


@pytest.mark.parametrize("sound_seconds", [2, 4])
def test_a_sound_track_neither_hides_nor_fakes_an_early_end(tmp_path, sound_seconds):
    path, rng = tmp_path / "sound.mkv", np.random.default_rng(0)
    with av.open(path, "w") as container:
        video = container.add_stream("mjpeg", 25, width=64, height=48, pix_fmt="yuvj420p")
        sound = container.add_stream("pcm_s16le", 2000, layout="mono")
        for index in range(25 * sound_seconds):
            if index < 50:
                image = rng.integers(0, 256, (48, 64, 3), np.uint8)
                container.mux(video.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 80), np.int16), "s16", "mono")
            samples.sample_rate, samples.pts = 2000, 80 * index
            container.mux(sound.encode(samples))
    source = open_source(path)
    assert (len(list(source.frames)), source.problems) == (50, [])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source = open_source(path)
    assert 10 < len(list(source.frames)) < 40
    assert "ends early" in source.problems[-1]


def test_closing_during_a_read_ends_it():
    def images():
        yield np.zeros((2, 2, 3), np.uint8)
        source.close()
        yield np.zeros((2, 2, 3), np.uint8)

    source = open_source(images())
    assert len(list(source.frames)) == 1
    assert not source.connected
