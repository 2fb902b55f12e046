import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "docs" / "examples" / "pytorch_piggyback.py"


def test_the_example_passes_and_its_five_bugs_are_named():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    reports = runpy.run_path(str(EXAMPLE))["main"]()
    reports.pop(None).require_pass()
    assert {report.verdict for report in reports.values()} == {"fail"}
    assert {bug: {cause.kind for cause in report.causes} for bug, report in reports.items()} == {
        "sum": {"factor"},
        "convolution": {"flipped"},
        "swap": {"swapped"},
        "one term": {"missing-term"},
        "early stop": {"iterations"},
    }
