"""Saddle-point problems and the methods that solve and differentiate them."""
