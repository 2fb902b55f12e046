import re

from click.testing import CliRunner
from PIL import Image

import refpiggy as rp
from refpiggy import demo
from refpiggy.cli.demo import demo as command


def test_the_demo_scores_four_models_and_draws_them(tmp_path, monkeypatch):
    """Learning takes half a minute, so shipped filters stand in for its result."""
    monkeypatch.setattr(demo, "learn_filters", lambda seed: rp.load("tv-edges-4s"))
    monkeypatch.setattr(demo, "TEST_COUNT", 3)
    result = CliRunner().invoke(command, ["-o", str(tmp_path / "demo.png")])
    errors = dict(re.findall(r"^  (\S.*?) +([\d.]+)$", result.output, re.MULTILINE))
    assert list(errors) == ["forward differences", "Raviart-Thomas", "Condat", "learned"]
    assert min(errors, key=lambda name: float(errors[name])) == "learned"
    with Image.open(tmp_path / "demo.png") as figure:
        assert figure.width > 1000
