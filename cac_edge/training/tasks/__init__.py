"""One module per architecture: its batches, its losses and the spec of its model file."""

from typing import Any

from cac_edge.training.recipe import Recipe
from cac_edge.training.tasks.base import Task
from cac_edge.training.tasks.crowd import CrowdTask
from cac_edge.training.tasks.edge import EdgeTask
from cac_edge.training.tasks.edge_vit import EdgeVitTask
from cac_edge.training.tasks.gcnet import GcnetTask
from cac_edge.training.tasks.gmn import GmnTask

AnyTask = Task[Any, Any, Any]
TASKS: dict[str, type[AnyTask]] = {
    "edge": EdgeTask,
    "edge-vit": EdgeVitTask,
    "gmn": GmnTask,
    "gmn-crowd": CrowdTask,
    "gcnet": GcnetTask,
}


def task_for(recipe: Recipe) -> AnyTask:
    return TASKS[recipe.architecture](recipe)
