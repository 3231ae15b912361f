"""The large model as the small one's teacher, on real pictures that nobody has labelled."""

from functools import cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cac_edge.errors import InputError
from cac_edge.model_file import Model
from cac_edge.models import load_network
from cac_edge.models.edge import MAP_STRIDE, OBJECT_SIZE
from cac_edge.models.edge_vit import DETAIL_CHANNELS, VECTOR_SIZE, EdgeVit
from cac_edge.models.layers import is_peak
from cac_edge.training import backdrops
from cac_edge.training.answers import Answers, gaussian_widths
from cac_edge.training.material import Material, cached_image, pick
from cac_edge.training.tasks.points import slots_of
from cac_edge.training.verification import candidates

EXAMPLES = 3
FOUND_LOGIT = -0.7  # The teacher's head finds an object above this.
PHOTO_SHARE = 0.65  # The other pictures are backgrounds.
ANCHOR_STEP = 37  # Keys are compared with every so many cells of the batch.


@cache
def load_teacher(name: str, device: torch.device) -> EdgeVit:
    network = load_network(Model.load(name))
    if not isinstance(network, EdgeVit):
        raise InputError(f"the teacher {name} is not an edge-vit model, such as edge-large")
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def unlabelled_picture(rng: Generator, material: Material, side: int) -> np.ndarray:
    """Any part of any picture, at any scale, so that leaves, roofs and wheels are objects too."""
    photographed = material.photos and rng.random() < PHOTO_SHARE
    path = (
        pick(rng, pick(rng, material.photos)).path
        if photographed
        else pick(rng, material.backgrounds)
    )
    image = cached_image(path)
    scale = max(side / min(image.shape[:2]), np.exp(rng.uniform(-0.7, 1)))
    centre = rng.random(2) * image.shape[1::-1]
    square, _ = backdrops.crop(rng, image, side, scale, centre, np.zeros((0, 4)))
    return cv2.convertScaleAbs(square, alpha=255)


@torch.no_grad()
def lesson(teacher: EdgeVit, keys: Tensor) -> tuple[Tensor, Tensor, Answers]:
    """For each picture: examples of something in it, their shares, and the teacher's answer."""
    anything = teacher.match(keys, keys.new_zeros(len(keys), 1, VECTOR_SIZE + 1).float())
    first, _ = _usual_boxes(anything, 1, chance=3)
    whole = torch.ones_like(first[..., 0])
    more, logits = _usual_boxes(
        teacher.match(keys, slots_of(teacher, keys, first, whole)), EXAMPLES, chance=1
    )
    chosen = logits > FOUND_LOGIT
    examples = torch.where(chosen[..., None], more, first)
    shares = torch.full_like(logits, 1 / EXAMPLES)
    return (
        examples,
        shares,
        _answers(teacher.match(keys, slots_of(teacher, keys, examples, shares))),
    )


def relation_loss(keys: Tensor, taught: Tensor) -> Tensor:
    """How far the cosines between cells differ from those of the teacher's DINOv2 features."""
    cosines = []
    for each in (keys, taught[:, DETAIL_CHANNELS:]):
        cells = each.permute(0, 2, 3, 1).flatten(0, 2).float()
        units = functional.normalize(cells - cells.mean(dim=0), dim=1)
        cosines.append((units @ units[::ANCHOR_STEP].T).float())
    wanted = (10 * cosines[1]).log_softmax(dim=1)
    return functional.kl_div(
        (10 * cosines[0]).log_softmax(dim=1), wanted, reduction="batchmean", log_target=True
    )


def _usual_boxes(raw: Tensor, number: int, chance: float) -> tuple[Tensor, Tensor]:
    """Some sure peaks of about the model's object size, and their logits."""
    logits, points, sides, _ = candidates(raw)
    misfit = (sides / OBJECT_SIZE).log().mean(dim=-1) ** 2
    rows = (logits - 8 * misfit + chance * torch.rand_like(logits)).topk(number).indices
    boxes = torch.cat([points - sides / 2, points + sides / 2], dim=-1)
    return boxes.gather(1, rows[..., None].expand(-1, -1, 4)), logits.gather(1, rows)


def _answers(raw: Tensor) -> Answers:
    """The targets that `answer` would give for the objects in these maps."""
    logits, width = raw[:, :1] + 1e-4 * torch.rand_like(raw[:, :1]), raw.shape[-1]
    peaks = logits.masked_fill(~is_peak(logits), -20)
    surest, owners = functional.max_pool2d(peaks, 5, 1, 2, return_indices=True)
    own = raw[:, 2:].flatten(2).gather(2, owners.flatten(2).expand(-1, 4, -1)).view_as(raw[:, 2:])
    cells = torch.arange(owners[0].numel(), device=raw.device).view_as(owners[:1])
    steps = torch.cat([owners % width - cells % width, owners // width - cells // width], dim=1)
    offsets = own[:, :2] + steps * (MAP_STRIDE / OBJECT_SIZE)
    sides = own[:, 2:].exp() * OBJECT_SIZE
    sigmas = gaussian_widths(sides, (sides[:, :1] * sides[:, 1:]).sqrt())
    bumps = (-0.5 * (offsets * OBJECT_SIZE / sigmas) ** 2).sum(dim=1).exp()
    nearness = bumps * (surest[:, 0] > FOUND_LOGIT)
    geometry = torch.cat([offsets, own[:, 2:]], dim=1)
    return Answers(nearness, owners[:, 0], geometry, raw[:, 1].sigmoid(), raw.new_zeros(len(raw)))
