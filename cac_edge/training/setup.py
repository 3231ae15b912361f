"""Getting a network ready to train: its first weights, and which of them may change."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from cac_edge.errors import InputError
from cac_edge.model_file import Model
from cac_edge.models import load_network
from cac_edge.models.edge_vit import EdgeVit
from cac_edge.models.gmn import Gmn
from cac_edge.models.layers import Network, convs
from cac_edge.models.vit import PATCH, WINDOW
from cac_edge.training.norms import measure_norms
from cac_edge.training.pretrained import load_pretrained
from cac_edge.training.recipe import EdgeVitRecipe, Recipe, file_or_name
from cac_edge.training.tasks import AnyTask

FITTED_SCENES = 96


def trainable_network(task: AnyTask) -> Network:
    """A network that fits the task's checkpoints."""
    network: Network = task.network()
    if task.recipe.start and type(network) is Gmn:
        network.add_adapters()
    return network


def start_model(recipe: Recipe, home: Path) -> Model:
    model = Model.load(file_or_name(recipe.start, home))
    if model.spec.architecture != recipe.architecture:
        raise InputError(
            f"{recipe.start} is a {model.spec.architecture} model, not {recipe.architecture}"
        )
    return model


def initialise(
    network: Network, task: AnyTask, make_batch: Callable[[Generator], Any], home: Path
) -> None:
    recipe = task.recipe
    if recipe.start:
        _copy(start_model(recipe, home), network)
    elif recipe.pretrained:
        load_pretrained(network, file_or_name(recipe.pretrained, home))
        if isinstance(network, EdgeVit) and isinstance(recipe, EdgeVitRecipe):
            _copy(Model.load(file_or_name(recipe.inner, home)), network.edge)
            _fit_reductions(network, make_batch, recipe)
            _measure(network, _norms(network.edge), task, make_batch, keep_outputs=True)
    if recipe.start or not recipe.batch_statistics:
        published = bool(recipe.pretrained) and not recipe.start
        norms = [each for each in _norms(network) if not (published and "trunk." in each[0])]
        _measure(network, norms, task, make_batch, keep_outputs=bool(recipe.start))


def set_modes(network: Network, recipe: Recipe) -> None:
    network.train()
    for _, norm in _norms(network):
        norm.train(recipe.batch_statistics)
    for name in recipe.frozen:
        try:
            network.get_submodule(name).eval().requires_grad_(False)
        except AttributeError as error:
            raise InputError(f"cannot freeze {name}: {error}") from error


def _measure(
    network: Network,
    norms: list[tuple[str, nn.BatchNorm2d]],
    task: AnyTask,
    make_batch: Callable[[Generator], Any],
    keep_outputs: bool,
) -> None:
    network.eval()
    batch = make_batch(np.random.default_rng(task.recipe.seed))
    measure_norms([norm for _, norm in norms], lambda: task.losses(network, batch), keep_outputs)


def _copy(model: Model, network: Network) -> None:
    start = load_network(model)
    for layer in convs(start):
        layer.unfold()
    try:  # Adapters are new, and stay at zero.
        network.load_state_dict(network.state_dict() | start.state_dict())
    except RuntimeError as error:
        raise InputError(f"{model.spec.name} was trained with another trunk or variant") from error


def _fit_reductions(
    network: EdgeVit, make_batch: Callable[[Generator], Any], recipe: Recipe
) -> None:
    """On a window from each of many scenes."""
    seeds = range(-(-FITTED_SCENES // (2 * recipe.pairs)))
    scenes = torch.cat([make_batch(np.random.default_rng(seed)).images for seed in seeds])
    side = WINDOW * PATCH
    network.trunk.fit_reductions(network.pixels(scenes[:, :side, :side]))


def _norms(network: Network) -> list[tuple[str, nn.BatchNorm2d]]:
    return [(name, m) for name, m in network.named_modules() if isinstance(m, nn.BatchNorm2d)]
