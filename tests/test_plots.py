import base64
import io
import math
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.sparse
from helpers import noisy_pair
from PIL import Image

import refpiggy as rp
from refpiggy.catalog import model_names, named_model
from refpiggy.report import write_report
from refpiggy.scores import scores

MODEL = rp.TV.forward()
RUN = rp.Learned(
    model=MODEL,
    latest=MODEL,
    loss=0.2,
    step=3,
    training_losses=[5.0, 0.4, 0.3],
    validation_losses={0: 4.0, 2: math.nan, 3: 0.2},
)


def pictures(figure):
    return [image.get_array().filled(np.nan) for axes in figure.axes for image in axes.images]


@pytest.mark.parametrize("name", model_names())
def test_filters_shows_every_parameter(name):
    model = named_model(name)
    figure = rp.plots.filters(model)
    tiles = iter(pictures(figure))
    bars = (patch.get_height() for axes in figure.axes for patch in axes.patches)
    for key, values in model.parameters.items():
        if values.ndim == 0:
            assert f"{key} = {values:.4g}" in figure.get_suptitle()
        elif values.ndim == 1:
            assert [next(bars) for _ in values] == list(values)
        else:
            for taps in values.reshape(-1, *values.shape[-2:]):
                np.testing.assert_array_equal(next(tiles), taps)


def test_losses_draws_both_curves_and_the_best_step():
    (axes,) = rp.plots.losses({"a": RUN}).axes
    training, validation, best = (line.get_xydata() for line in axes.lines)
    np.testing.assert_array_equal(training, [[0, 5], [1, 0.4], [2, 0.3]])
    np.testing.assert_array_equal(validation, [[0, 4], [2, np.nan], [3, 0.2]])
    np.testing.assert_array_equal(best, [[3, 0.2]])
    with pytest.raises(TypeError, match="runs"):
        rp.plots.losses([0.3, 0.2])


def test_comparison_shows_images_and_errors():
    noisy, clean = noisy_pair((6, 8))
    known = noisy > 0.5
    figure = rp.plots.comparison(rp.Inpainting(noisy, known), clean, {"mine": clean + 0.1})
    observed = np.where(known, noisy, np.nan)
    expected = [clean, observed, clean + 0.1, observed - clean, np.full((6, 8), 0.1)]
    np.testing.assert_allclose(pictures(figure), expected)
    assert figure.axes[2].get_title() == "mine, 20.00 dB"
    with pytest.raises(ValueError, match="restored has shape"):
        rp.plots.comparison(rp.Denoising(noisy), clean, clean.T)


def test_comparison_of_colour_and_of_data_that_is_no_image(rng):
    colour = rng.random((3, 6, 8))
    shown = pictures(rp.plots.comparison(rp.Denoising(colour, channel_axis=0), colour, colour))
    np.testing.assert_allclose(shown[0], np.moveaxis(colour, 0, 2))
    task = rp.LinearInverse(scipy.sparse.eye_array(5, 48), np.ones(5), (6, 8))
    assert len(pictures(rp.plots.comparison(task, colour[0], colour[1]))) == 3


def test_scores_of_two_flat_images():
    found = scores(np.full((12, 12), 0.4), np.full((12, 12), 0.5))
    assert found == pytest.approx((0.01, 20, (0.4 + 1e-4) / (0.41 + 1e-4)))
    same = scores(np.ones((4, 4)), np.full((4, 4), 255, np.uint8))
    np.testing.assert_array_equal(same, (0, np.inf, np.nan))


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    noisy, clean = noisy_pair((12, 12))
    text = "</pre><script>é $x^$ {{ 1 }}</script>"
    examples = [(rp.Denoising(noisy), clean, {text: clean + 0.1})]
    path = tmp_path / "report.html"
    write_report(
        path, title=text, config_text=text, versions={text: text}, learned=RUN, examples=examples
    )
    page = Page(path.read_text(encoding="utf-8"))
    assert "script" not in page.tags
    assert page.text.count(text) == 6
    assert "did not converge at step 2" in page.text
    icon, *images = page.links
    assert (icon, len(images)) == ("data:,", 3)
    for link in images:
        encoded = base64.b64decode(link.removeprefix("data:image/png;base64,"))
        assert np.asarray(Image.open(io.BytesIO(encoded))).std() > 10
