"""The commented config that `refpiggy init` writes."""

STARTER = """\
# Run this with: refpiggy learn THIS_FILE -o RUN_FOLDER
# The same command resumes an interrupted run. Paths count from this file's folder.

[model]
name = "condat"        # tv, condat, tgv, shearlet, filters, a shipped model or an .npz file
weight = 0.07          # any parameter or setting of the model
# Or random starts, in place of name:
# class = "TV"         # TV, TGV, FilterBank, ...
# count = 4            # filters
# starts = 8

[data]
source = "cartoons"    # edges, disks, piecewise-affine, cartoons or photographs
# Or your own clean images, in place of source:
# folder = "images"
# corrupted = "noisy"  # only for pairs: the corrupted images, under the same names
count = 8              # images or patches of each size
size = 32              # or several, as in [32, 64]
corruption = "noise"   # or blur (kernel, noise), mask (missing), impulse (share), poisson (peak)
noise = 0.1            # standard deviation, for images in [0, 1]

# These two are like [data], but for the keys that they set, and get other images.
[validation]           # chooses the best model
count = 4

[test]                 # scores it once, at the end; optional
count = 4

[learn]
steps = 100
optimizer = "block-adam"   # block-adam, adam, inertial, lbfgs or gauss-newton
rate = 0.01
seed = 0
# parameters = ["xi", "eta"]   # default: all
# symmetry = "transpose"       # or "quarter-turn"
# batch_size = 4               # default: all samples in each step

# Stages run in turn, and each may change any key of [learn] but the seed.
# [[stage]]
# steps = 50
# smoothing = 0.001    # in training only
# keep = 2             # only the best two starts go on
#
# [[stage]]
# grow = 2             # two more filters,
# tries = 3            # drawn in three ways
# data = { size = 48 }

# A sweep makes one run for each combination, in subfolders.
# [sweep]
# seed = [0, 1, 2]
# data.noise = [0.05, 0.1]
"""
