"""Learning from a config file into a run folder: what `refpiggy learn` does."""
