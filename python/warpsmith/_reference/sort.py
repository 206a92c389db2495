import torch

from warpsmith._reference import Reference

REFERENCES: dict[str, Reference] = {"array-sort": lambda a: torch.sort(a).values}
