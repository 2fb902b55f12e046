"""A piggyback gradient in PyTorch with conventions of its own, checked by refpiggy.

Every field lives on the image's one grid, and filters see it through reflecting padding.
Run it: python pytorch_piggyback.py
"""

import numpy as np
import torch
from torch.nn.functional import conv2d, pad

import refpiggy as rp
from refpiggy.functions import GroupNorm, Quadratic, Separable
from refpiggy.operators import Block, correlation, embed, padding

WEIGHT, SMOOTHING = 0.1, 0.1
BUGS = ("sum", "convolution", "swap", "one term", "early stop")

# The code under test. It does not use refpiggy.


def differences(u):
    padded = pad(u[None], (0, 1, 0, 1), mode="replicate")[0]
    return torch.stack([padded[1:, :-1] - u, padded[:-1, 1:] - u])


def interpolate(filters, p):
    """Filters (2, n, 3, 3) and a field (2, M, N) give vectors (2, n, M, N)."""
    padded = pad(p[None], (1, 1, 1, 1), mode="reflect")
    return conv2d(padded, filters.reshape(-1, 1, 3, 3), groups=2).reshape(2, -1, *p.shape[1:])


def shrink(q, Q, threshold):
    """The prox of threshold · Σ |vector| at q, and its derivative along Q."""
    norm = (q * q).sum(0).sqrt().clamp(min=threshold)
    kept, unit = 1 - threshold / norm, q / norm
    return kept * q, kept * Q + (norm > threshold) * (1 - kept) * unit * (unit * Q).sum(0)


def piggyback(xi, eta, noisy, target, bug=None):
    """The gradient of the mean of ½ (u − target)² in the filters, where u solves

    min_(u,q) max_p ½‖u − noisy‖² + WEIGHT Σ|q| + ⟨Du − Fᵀq, p⟩ + SMOOTHING/2 (‖q‖² − ‖p‖²)
    """
    taps = torch.stack([xi, eta]).requires_grad_()
    filters = taps.flip(-2, -1) if bug == "convolution" else taps
    F = filters.detach()
    u, p = noisy, noisy.new_zeros(2, *noisy.shape)
    _, D_transposed = torch.func.vjp(differences, u)
    q, F_transposed = torch.func.vjp(lambda p: interpolate(F, p), p)
    U, Q, P = 0 * u, 0 * q, 0 * p

    def K(u, q):
        return differences(u) - F_transposed(q)[0]

    tau = sigma = 0.25
    decay, pixels = 1 + tau * SMOOTHING, 1 if bug == "sum" else u.numel()
    for _ in range(40 if bug == "early stop" else 350):
        u_new = (u - tau * (D_transposed(p)[0] - noisy)) / (1 + tau)
        U_new = (U - tau * (D_transposed(P)[0] + (u - target) / pixels)) / (1 + tau)
        moved = q + tau * interpolate(F, p), Q + tau * interpolate(F, P)
        q_new, Q_new = (each / decay for each in shrink(*moved, tau * WEIGHT))
        p = (p + sigma * K(2 * u_new - u, 2 * q_new - q)) / (1 + sigma * SMOOTHING)
        P = (P + sigma * K(2 * U_new - U, 2 * Q_new - Q)) / (1 + sigma * SMOOTHING)
        u, q, U, Q = u_new, q_new, U_new, Q_new

    # The gradient is that of ⟨P, K(u, q)⟩ + ⟨p, K(U, Q)⟩ with the iterates held fixed.
    coupling = -(interpolate(filters, P) * q).sum()
    if bug != "one term":
        coupling -= (interpolate(filters, p) * Q).sum()
    (gradient,) = torch.autograd.grad(coupling, taps)
    return dict(zip(("eta", "xi") if bug == "swap" else ("xi", "eta"), gradient, strict=True))


# The same problem, described to refpiggy.


def describe(xi, eta, noisy):
    shape = tuple(noisy.shape)
    down = correlation([[-1], [1]], shape, border="nearest", anchor=(0, 0))
    across = correlation([[-1, 1]], shape, border="nearest", anchor=(0, 0))
    D = Block([[down], [across]])

    reflect = padding(shape, ((1, 1), (1, 1)), "mirror")  # PyTorch's "reflect"
    padded = (shape[0] + 2, shape[1] + 2)
    F_xi = correlation(xi, padded, border="valid", name="xi") @ reflect
    F_eta = correlation(eta, padded, border="valid", name="eta") @ reflect
    F = Block([[F_xi, None], [None, F_eta]])

    domain = D.domain + F.codomain  # x is u, then both components of q
    K = embed(D, domain, [0]) - embed(F.T, domain, [1, 2])
    g = Separable([Quadratic(noisy), GroupNorm(WEIGHT, 2, SMOOTHING)], [D.shape[1], F.shape[0]])
    return rp.SaddlePoint(K, g, Quadratic(weight=SMOOTHING))


def main(dtype=torch.float32):
    rng = np.random.default_rng(0)
    target = rp.data.half_plane((9, 11), 0.5)
    noisy = target + rng.normal(0, 0.1, target.shape)
    xi, eta = rng.dirichlet(np.full(9, 0.5), (2, 2)).reshape(2, 2, 3, 3)
    xi, eta, noisy, target = (torch.tensor(each, dtype=dtype) for each in (xi, eta, noisy, target))

    problem, reports = describe(xi, eta, noisy), {}
    for bug in (None, *BUGS):
        reports[bug] = rp.check(problem, target, piggyback(xi, eta, noisy, target, bug))
        print(f"--- planted bug: {bug}\n{reports[bug]}\n")
    return reports


if __name__ == "__main__":
    main()
