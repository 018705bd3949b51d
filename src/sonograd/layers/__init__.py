"""Layers that sit inside a network. Half-precision input comes back in its own dtype."""

from sonograd.layers._anti_aliased import AntiAliased
from sonograd.layers._banks import SincConv, TrainableMelScale
from sonograd.layers._pcen import PCEN
from sonograd.layers._snake import Snake

__all__ = ["PCEN", "AntiAliased", "SincConv", "Snake", "TrainableMelScale"]
