"""The parts of the second-order solver in `solvers.exact`."""
