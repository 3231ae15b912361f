"""The stand-ins for hardware test our own logic. They are no evidence about a GPU or a Jetson."""

import threading
from contextlib import closing

import av
import numpy as np
import pytest

from cac_edge import InputError
from cac_edge.media import codec, cuda, fallback, jetson
from cac_edge.media.decoding import Decoder, open_container
from cac_edge.media.feed import Problems, Request
from cac_edge.media.sources import open_source
from cac_edge.runtime import processor
from tests.live import needs_gstreamer

FRAMES = 60
ENCODINGS = {
    "closed": ("libx264", {"x264-params": "keyint=8:bframes=2:b-adapt=0:scenecut=0"}),
    "open": ("libx264", {"x264-params": "keyint=8:bframes=2:b-adapt=0:scenecut=0:open-gop=1"}),
    "refresh": ("libx264", {"x264-params": "keyint=8:intra-refresh=1:scenecut=0"}),
    "hevc": ("libx265", {"x265-params": "keyint=8:bframes=2:scenecut=0:log-level=none"}),
}


def write(path, encoding="closed", size=(96, 64), pix_fmt="yuv420p", first=0):
    """Moving noise: turned, anamorphic, in full-range BT.709, with a gap in its times."""
    name, options = ENCODINGS[encoding]
    if not hasattr(av.VideoFrame, "chroma_location"):  # Our frames then have centred chroma.
        options = {key: f"{value}:chromaloc=1" for key, value in options.items()}
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream(name, 25, options, width=size[0], height=size[1])
        stream.codec_context.pix_fmt, stream.codec_context.sample_aspect_ratio = pix_fmt, 2
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, 2
        stream.set_display_rotation(90)
        for index in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(np.roll(noise, 2 * index, 1), "bgr24")
            frame.pts = first + index + 5 * (index > 20)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path):
    source = open_source(path)
    return [(frame.time, frame.image) for frame in source.frames], source


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setattr(processor, "cores", lambda: 4)
    monkeypatch.setattr(fallback, "is_jetson", lambda: False)
    monkeypatch.setattr(cuda, "gpu_in_use", lambda: False)
    monkeypatch.delenv(fallback.VARIABLE, raising=False)
    fallback._say_once.cache_clear()


@pytest.fixture
def as_plain(monkeypatch):
    """Checks that a file gives what the plain decoder does, and returns its source."""

    def check(path):
        with monkeypatch.context() as patch:
            patch.setattr(fallback.Fallback, "_faster", lambda *_: [])
            expected, plain = read(path)
        frames, source = read(path)
        assert [time for time, _ in frames] == [time for time, _ in expected]
        for (_, image), (_, right) in zip(frames, expected, strict=True):
            np.testing.assert_array_equal(image, right)
        assert source.problems == plain.problems
        return source

    return check


@pytest.fixture
def gpu(monkeypatch):
    class StandIn(codec.Codec):
        """Gives NV12 or P010 with no tag but the timestamp, as PyAV 17 does from a GPU."""

        name, hardware = "cuda", True
        packets, flaw = 999, 0

        def __init__(self, stream, sample):
            self._context = codec.copy_context(stream)

        def decode(self, packet, pts):
            self.packets -= 1
            if self.packets < 0:
                raise av.ExternalError(1, "out of memory")
            for frame in super().decode(packet, pts):
                deep = "10" in frame.format.name
                bare = av.VideoFrame(frame.width, frame.height, "p010le" if deep else "nv12")
                luma, *chroma = fallback.planes(frame)
                parts = (luma ^ self.flaw, np.dstack(chroma).reshape(-1, frame.width))
                for into, values in zip(fallback.planes(bare), parts, strict=True):
                    into[:] = values << 6 * deep
                bare.pts = frame.pts
                yield bare

    monkeypatch.setattr(cuda, "gpu_in_use", lambda: True)
    monkeypatch.setattr(cuda, "CudaCodec", StandIn)
    return StandIn


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr(cuda, "gpu_in_use", lambda: True)
    monkeypatch.setattr(fallback, "is_jetson", lambda: True)

    def fit(more=""):
        monkeypatch.setattr(jetson, "ELEMENTS", f"avdec_{{codec}} ! {more} videoconvert")

    fit()
    return fit


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264"])
def test_files_are_decoded_by_frame_threads(tmp_path, as_plain, name):
    assert as_plain(write(tmp_path / name)).decoder.name == "software, 4 threads"


def test_open_videos_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "cores", lambda: 16)
    path = write(tmp_path / "a.mp4")
    sources = [open_source(path) for _ in range(16)]
    for source in sources:
        next(source.frames)
    assert sources[0].decoder.name == "software, 8 threads"
    assert sources[-1].decoder.name == "software"
    for source in sources:
        source.close()
    assert read(path)[1].decoder.name == "software, 8 threads"


@pytest.mark.parametrize("number", [3, 20, *range(FRAMES - 5, FRAMES)])
def test_threads_lose_no_frame_to_damage_and_report_it(tmp_path, as_plain, number):
    path = write(tmp_path / "a.mp4")
    with av.open(path) as container:
        start = list(container.demux())[number].pos
    content = bytearray(path.read_bytes())
    content[start : start + 4] = b"\xff" * 4
    path.write_bytes(content)
    assert "damaged" in as_plain(path).problems[0]


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_hardware_frames_look_like_software_frames(tmp_path, as_plain, gpu, pix_fmt):
    assert as_plain(write(tmp_path / "a.mp4", "hevc", pix_fmt=pix_fmt)).decoder.name == "cuda"


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_failure_at_any_packet_changes_no_frame(tmp_path, as_plain, gpu, caplog, name, encoding):
    path = write(tmp_path / name, encoding)
    for gpu.packets in (0, 1, 9, 26, 47, 55, FRAMES):
        assert as_plain(path).decoder.name.startswith("software")
    assert caplog.messages == ["decoding in software (cuda: out of memory)"]


def test_hardware_that_gives_another_picture_is_not_used(tmp_path, as_plain, gpu, caplog):
    gpu.flaw = 8
    as_plain(write(tmp_path / "a.mp4"))
    assert "differs" in caplog.text


def test_video_that_hardware_refuses_goes_to_software(tmp_path, as_plain, gpu, caplog):
    as_plain(write(tmp_path / "a.mp4", pix_fmt="yuv444p"))
    assert "4:2:0" in caplog.text


def test_kept_packets_are_bounded(tmp_path, as_plain, gpu, monkeypatch):
    monkeypatch.setattr(fallback, "MAX_KEPT_BYTES", 1)
    assert as_plain(write(tmp_path / "a.mp4")).decoder.name == "software"


def test_the_variable_chooses_the_decoder(tmp_path, gpu, monkeypatch):
    path = write(tmp_path / "a.mp4")
    monkeypatch.setenv(fallback.VARIABLE, "software")
    assert read(path)[1].decoder.name == "software, 4 threads"
    monkeypatch.setattr(cuda, "gpu_in_use", lambda: False)
    monkeypatch.setenv(fallback.VARIABLE, "hardware")
    assert read(path)[1].decoder.name == "cuda"
    monkeypatch.setenv(fallback.VARIABLE, "gpu")
    with pytest.raises(InputError, match="auto, software, hardware"):
        open_source(path)


def test_a_missing_driver_library_is_named(tmp_path, as_plain, monkeypatch, caplog):
    monkeypatch.setenv(fallback.VARIABLE, "hardware")
    monkeypatch.setattr(cuda, "DECODER", "libabsent.so")
    cuda._shared_context.cache_clear()
    as_plain(write(tmp_path / "a.mp4"))
    assert "libabsent.so is missing" in caplog.text


def read_live(path):
    request = Request(25, Problems(), lambda: False)
    with open_container(str(path)) as container:
        return [each.time for each in Decoder(container, "", request).live()], request.decoder


def test_a_live_source_has_no_frame_threads(tmp_path):
    assert read_live(write(tmp_path / "a.ts"))[1].name == "software"


@pytest.mark.parametrize("packets", [0, 20])
def test_a_live_source_falls_back_and_remembers_hardware_that_never_worked(tmp_path, gpu, packets):
    path = write(tmp_path / "a.ts")
    expected, _ = read_live(path)
    gpu.packets = packets
    times, use = read_live(path)
    assert len(times) == FRAMES
    assert times == expected
    assert use.hardware_refused == (packets == 0)


def test_a_failed_read_is_not_blamed_on_hardware(tmp_path, gpu, caplog):
    def packets(container):
        yield from list(container.demux())[:9]
        raise av.ExitError(1, "timed out")

    with av.open(write(tmp_path / "a.ts")) as container:
        decoder = fallback.Fallback(container.streams.video[0], Request(25, Problems(), bool))
        with pytest.raises(av.ExitError):
            list(decoder.frames(packets(container), bool, live=True))
    assert caplog.messages == []


@needs_gstreamer
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.ts", {"encoding": "hevc"}),
        ("padded.mkv", {"size": (94, 62)}),
        ("trimmed.mp4", {"first": -3}),
    ],
)
def test_the_jetson_route_gives_every_frame(tmp_path, as_plain, board, name, options):
    assert as_plain(write(tmp_path / name, **options)).decoder.name == "nvv4l2decoder"


@needs_gstreamer
@pytest.mark.parametrize(
    "fault", ["nosuchelement !", "identity error-after=19 !", "videorate max-rate=12 !"]
)
def test_a_failing_jetson_pipeline_changes_no_frame(tmp_path, as_plain, board, caplog, fault):
    board(fault)
    assert as_plain(write(tmp_path / "a.mp4")).decoder.name.startswith("software")
    assert len(caplog.messages) == 1


@needs_gstreamer
def test_a_stalled_jetson_pipeline_changes_no_frame(tmp_path, as_plain, board, monkeypatch, caplog):
    monkeypatch.setattr(jetson, "STALL_SECONDS", 0.2)
    board("identity sleep-time=60000000 !")
    as_plain(write(tmp_path / "a.mp4"))
    assert "stopped giving frames" in caplog.text


@needs_gstreamer
def test_a_new_size_on_a_jetson_goes_to_software(tmp_path, as_plain, board, caplog):
    parts = [write(tmp_path / "a.ts"), write(tmp_path / "b.ts", size=(64, 48), first=70)]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    as_plain(tmp_path / "joined.ts")
    assert "decoding in software" in caplog.text


@needs_gstreamer
def test_closing_ends_the_jetson_pipeline(tmp_path, board):
    before = set(threading.enumerate())
    with closing(open_source(write(tmp_path / "a.mp4"))) as source:
        next(source.frames)
        started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(10)
    assert started
    assert not any(thread.is_alive() for thread in started)
