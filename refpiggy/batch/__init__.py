"""Files in, results out: restoring folders of images and comparing models on data sets."""

from .evaluating import Evaluation, evaluate
from .listing import as_csv, as_json, as_table
from .restoring import Restored, restore
from .strength import Dial, estimate_noise

__all__ = [
    "Dial",
    "Evaluation",
    "Restored",
    "as_csv",
    "as_json",
    "as_table",
    "estimate_noise",
    "evaluate",
    "restore",
]
