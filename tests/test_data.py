import tracemalloc

import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import refpiggy as rp

GENERATORS = [rp.data.piecewise_affine, rp.data.cartoons, rp.data.patches]
CORRUPTIONS = [rp.data.noisy, rp.data.blurred, rp.data.masked, rp.data.impulse, rp.data.poisson]


@pytest.mark.parametrize("make", GENERATORS)
def test_images_are_seeded_and_in_range(make):
    images = np.array(make(2, (20, 28), seed=1))
    assert images.shape == (2, 20, 28)
    assert 0 <= images.min() < images.max() <= 1
    assert np.array_equal(images, make(2, (20, 28), seed=1))
    assert not np.array_equal(images, make(2, (20, 28), seed=2))


@pytest.mark.parametrize("make", [*GENERATORS, rp.data.disks, rp.data.edges])
def test_bad_sizes_are_refused(make):
    with pytest.raises(rp.TooLarge):
        make(10**12, 64)
    with pytest.raises(ValueError, match="count"):
        make(0, 16)
    with pytest.raises(TypeError, match="size"):
        make(1, 16.5)
    with pytest.raises(TypeError, match="seed"):
        make(1, 16, seed=None)


def test_stratified_edges_leave_no_gap_in_direction():
    images = rp.data.edges(9, 60, stratified=True).targets
    normals = [np.arctan2(*(part.sum() for part in np.gradient(image))) for image in images]
    angles = np.sort(np.mod(normals, np.pi / 2))
    assert np.diff(angles, append=angles[0] + np.pi / 2).max() < 2 * (np.pi / 2) / 9


def test_synthetic_images_are_affine_or_flat_between_their_edges():
    ramps, cartoons = np.array(rp.data.piecewise_affine(4)), np.array(rp.data.cartoons(4))
    assert np.mean(np.abs(np.diff(ramps, 2)) < 1e-12) > 0.7
    assert np.mean(np.abs(np.diff(ramps)) < 1e-12) < 0.01
    assert 0.7 < np.mean(np.abs(np.diff(cartoons)) < 1e-12) < 0.99


@given(st.floats(0.05, 4), st.floats(3.5, 4.5), st.floats(3.5, 6.5))
def test_disk_has_exact_pixel_averages(radius, row, column):
    image = rp.data.disk((9, 11), radius, (row, column))
    assert image.sum() == pytest.approx(np.pi * radius**2, rel=1e-12)
    i, j = (np.mgrid[:360, :440] + 0.5) / 40 - 0.5
    sampled = (np.hypot(i - row, j - column) < radius).reshape(9, 40, 11, 40).mean(axis=(1, 3))
    assert np.abs(image - sampled).max() < 0.015


def test_tv_denoising_approaches_the_disk_targets_on_finer_grids():
    errors = []
    for size in (12, 48):
        (task,), (target,) = rp.data.disks(1, size, weight=size / 24, radii=(1 / 3, 1 / 3))
        assert target.sum() == pytest.approx(task.image.sum())
        errors.append(np.abs(rp.solve(rp.TV.condat(size / 24), task).image - target).mean())
    assert errors[1] < errors[0] / 2


def test_a_large_weight_flattens_the_disk():
    (task,), (target,) = rp.data.disks(1, 12, weight=5.0)
    assert np.allclose(rp.solve(rp.TV.condat(5.0), task, tol=1e-7).image, target, atol=1e-5)


def test_disks_without_a_known_solution_are_refused():
    with pytest.raises(ValueError, match="radii"):
        rp.data.disks(radii=(0.2, 0.45))
    with pytest.raises(ValueError, match="leaves the image"):
        rp.data.disk_solution(16, 4, (1, 8), weight=0.1)


def test_photographs_are_split_by_picture():
    sets = [rp.data.photographs(split) for split in ("train", "validation", "test")]
    assert [len(pictures) for pictures in sets] == [6, 2, 3]
    assert len({picture.tobytes() for pictures in sets for picture in pictures}) == 11
    assert all(p.ndim == 2 and 0 <= p.min() < p.max() <= 1 for each in sets for p in each)
    with pytest.raises(ValueError, match="split"):
        rp.data.photographs("training")


def write_flat_pictures(folder, sides):
    for level, side in enumerate(sides):
        iio.imwrite(folder / f"{level}.png", np.full((side, side), level, dtype=np.uint8))


def test_folder_patches_are_spread_over_pictures_that_are_large_enough(tmp_path):
    write_flat_pictures(tmp_path, [12, 4, 8, 9])
    levels = [round(255 * patch[0, 0]) for patch in rp.data.patches(9, 8, source=tmp_path)]
    assert np.bincount(levels).tolist() == [3, 0, 3, 3]
    assert len(rp.data.patches(2, 8, source=[tmp_path / "0.png", str(tmp_path / "1.png")])) == 2
    with pytest.raises(ValueError, match="room for a patch"):
        rp.data.patches(1, 13, source=str(tmp_path))


def test_folder_patches_do_not_keep_the_pictures(tmp_path):
    write_flat_pictures(tmp_path, [200] * 30)
    rp.data.patches(1, 8, source=tmp_path)
    tracemalloc.start()
    rp.data.patches(30, 8, source=tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * (8 * 200**2)


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
@pytest.mark.parametrize(("shape", "axis"), [((9, 8), None), ((9, 8, 3), -1)])
def test_corruptions_are_seeded_and_keep_the_targets(corrupt, shape, axis, rng):
    clean = rng.uniform(0.1, 0.9, shape)
    first, again, other = (corrupt([clean] * 2, seed=s, channel_axis=axis) for s in (0, 0, 1))
    assert np.array_equal(first.targets[0], clean)
    assert first.tasks[0].shape == shape
    assert np.array_equal(first.tasks[0].image, again.tasks[0].image)
    assert not np.array_equal(first.tasks[0].image, first.tasks[1].image)
    assert not np.array_equal(first.tasks[0].image, other.tasks[0].image)
    with pytest.raises(ValueError, match="list of images"):
        corrupt(clean, channel_axis=axis)


def test_corruptions_have_the_stated_strength(rng):
    grey = [np.full((100, 100), 0.5)]
    assert rp.data.noisy(grey, 0.2).tasks[0].image.std() == pytest.approx(0.2, rel=0.03)
    assert rp.data.poisson(grey, 50).tasks[0].image.var() == pytest.approx(0.01, rel=0.05)
    assert rp.data.masked(grey, 0.3).tasks[0].known.sum() == 7000
    assert np.mean(rp.data.impulse(grey, 0.3).tasks[0].image != 0.5) == pytest.approx(0.3, rel=0.05)
    image = rng.random((12, 9))
    blurred = rp.data.blurred([image], 1.0, noise=0).tasks[0].image
    assert np.allclose(blurred, ndimage.gaussian_filter(image, 1.0, truncate=3))
