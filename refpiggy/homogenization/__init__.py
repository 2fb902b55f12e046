"""What graph TV becomes on a large scale: its surface tension φ, and weights that make φ round."""

from .cell import Tension, cell_problem, directions, surface_tension
from .figures import plot
from .isotropy import isotropy_loss, learn
from .polygons import anisotropy, unit_ball, wulff_shape

__all__ = [
    "Tension",
    "anisotropy",
    "cell_problem",
    "directions",
    "isotropy_loss",
    "learn",
    "plot",
    "surface_tension",
    "unit_ball",
    "wulff_shape",
]
