"""GMN for crowds (section 4 of its paper): each patch is matched against ten density classes."""

import torch
from torch import Tensor
from torch.nn import functional

from cac_edge.models.gmn import FEATURE_CHANNELS, HEAD_CHANNELS, Gmn
from cac_edge.models.layers import count_maps

PATCH_SIDE = 64
CLASSES = 10


class GmnCrowd(Gmn):
    class_vectors: Tensor  # The mean exemplar vector of each class.
    class_people: Tensor  # The mean number of people in the patches that match it best.
    class_wins: Tensor  # How many recent training patches that mean is over.

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("class_vectors", torch.zeros(CLASSES, FEATURE_CHANNELS))
        self.register_buffer("class_people", torch.zeros(CLASSES))
        self.register_buffer("class_wins", torch.zeros(CLASSES))

    def patches(self, images: Tensor) -> Tensor:
        """(N, 512, H / 64, W / 64): the mean features of each patch."""
        return functional.avg_pool2d(self.features(images), PATCH_SIDE // 8)

    def responses(self, patches: Tensor, vectors: Tensor) -> Tensor:
        """(patches, classes), near 1 where they agree. Each pair is a map of one cell."""
        from_image = self.relation.conv(patches.permute(0, 2, 3, 1).flatten(0, 2)[..., None, None])
        centre_taps = self.relation.biases(vectors).unflatten(1, (-1, HEAD_CHANNELS))[:, 4]
        pairs = (from_image[:, None] + centre_taps[..., None, None]).flatten(0, 1)
        similarity = self.similarity(self.relation.activate(pairs))
        return similarity.mean(dim=(1, 2, 3)).reshape(-1, CLASSES)

    def embed(self, crop: Tensor, box: Tensor) -> Tensor:
        """The classes stand in for examples, whatever the frame."""
        return self.class_vectors.flatten()

    def forward(self, frame: Tensor, slots: Tensor) -> Tensor:
        patches = self.patches(frame)
        vectors = slots[0, :-1].reshape(CLASSES, FEATURE_CHANNELS).to(patches.dtype)
        best = self.responses(patches, vectors).argmax(dim=1)
        people = self.class_people.float()
        density = people[best].reshape(1, 1, *patches.shape[2:])
        return count_maps(density / (people.amax(dim=0) + 1e-6), density)
