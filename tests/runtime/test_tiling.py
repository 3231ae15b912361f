import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from cac_edge import Counter
from cac_edge.demo import Belt
from cac_edge.models import load_network
from cac_edge.runtime.onnx_cpu import OnnxRuntimeBackend
from cac_edge.runtime.parity import probe
from cac_edge.runtime.slots import fill_slots
from cac_edge.runtime.tiling import spans


@given(st.integers(2, 3000), st.integers(26, 128))
def test_tiles_cover_everything_once_with_a_halo(length, most):
    length, most = 16 * length, 16 * most
    tiles = spans(length, most, 192, 16)
    assert [t.first for t in tiles] + [length] == [0] + [t.last for t in tiles]
    assert len({t.stop - t.start for t in tiles}) == 1
    for start, stop, first, last in tiles:
        assert 0 <= start <= first < last <= stop <= min(length, start + most)
        assert start % 16 == stop % 16 == 0
        assert start == 0 or first - start >= 192
        assert stop == length or stop - last >= 192


def test_the_halo_covers_all_that_the_network_sees(model):
    frame, slots = probe(model, 64, 640)
    pixels = torch.tensor(frame, dtype=torch.float32, requires_grad=True)
    # Cells 79 and 84 take part in the peak test of the 16 pixels from 320.
    load_network(model)(pixels, torch.tensor(slots))[1:, :, 79:85].sum().backward()
    seen = pixels.grad.abs().sum(dim=(0, 2)).nonzero()
    assert 320 - model.spec.halo <= seen.min() < seen.max() < 336 + model.spec.halo


def test_a_tiled_frame_gives_the_same_points(counter, washers):
    def small_tiles(model):
        backend = OnnxRuntimeBackend(model)
        backend.max_side = 480
        return backend

    image = Belt(1900, 1100, frames=1)[0].image
    whole, tiled = (c.count(image, washers).points for c in (counter, Counter(backend=small_tiles)))
    assert len(whole) > 100
    np.testing.assert_allclose(np.sort(tiled, axis=0), np.sort(whole, axis=0), atol=0.01)


@given(st.integers(1, 40), st.booleans())
def test_slots_keep_the_examples_mean(count, all_alike):
    vectors = np.random.default_rng(count).normal(size=(count, 5)) * (not all_alike) + 1
    slots = fill_slots(vectors, 8)
    assert slots.shape == (8, 6)
    np.testing.assert_allclose(slots[:, -1] @ slots[:, :-1], vectors.mean(axis=0), atol=1e-5)
