"""Generated weights and targets. Apart from `material`, whose users may have no torch."""

import torch

from cac_edge.training.answers import Answers


def answers_for(answer, least_size=0):
    """A batch of one."""
    return Answers(*(torch.tensor(each)[None] for each in (*answer, least_size)))


def generated_dinov2():
    """Random weights with the names and shapes of timm's ViT-S with registers, four blocks deep."""
    torch.manual_seed(0)
    weights = {"cls_token": torch.randn(1, 1, 384), "reg_token": torch.randn(1, 4, 384)}
    weights["pos_embed"] = torch.randn(1, 37 * 37, 384)
    shapes = {"patch_embed.proj": (384, 3, 14, 14)}
    parts = {"norm1": (384,), "attn.qkv": (1152, 384), "attn.proj": (384, 384)}
    parts |= {"norm2": (384,), "mlp.fc1": (1536, 384), "mlp.fc2": (384, 1536)}
    for block in range(4):
        shapes |= {f"blocks.{block}.{name}": shape for name, shape in parts.items()}
        weights |= {f"blocks.{block}.ls{number}.gamma": torch.rand(384) for number in (1, 2)}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = torch.randn(shape) / torch.Size(shape[1:]).numel() ** 0.5
        weights[f"{name}.bias"] = 0.3 * torch.randn(shape[0])
    return weights
