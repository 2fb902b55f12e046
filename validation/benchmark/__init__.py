"""Speed against peers, and scaling: `python -m validation.benchmark`."""
