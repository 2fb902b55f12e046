"""Regularizers with learnable parameters. Every model in this folder enters `MODELS`."""

import importlib
import pkgutil

from .base import MODELS, Model, Regularizer

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["MODELS", "Model", "Regularizer"]
