"""Gradients of losses that depend on the solution of a convex saddle-point problem."""

import lazy_loader

# Names load on first use, so that the command line starts fast. __init__.pyi lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
