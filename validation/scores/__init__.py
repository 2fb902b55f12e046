"""The scores of the shipped models: `python -m validation.scores`."""
