import re
from pathlib import Path

import refpiggy as rp

PAGE = Path(__file__).parent.parent / "docs" / "new-model.md"


def test_the_manual_adds_a_working_model_in_under_60_lines(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert len(code.splitlines()) < 60
    monkeypatch.chdir(tmp_path)
    rp.MODELS.pop("Curvature", None)
    try:
        exec(code, {"__name__": __name__})  # the page asserts what it shows
    finally:
        rp.MODELS.pop("Curvature", None)
