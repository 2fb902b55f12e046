"""Each module has `run(quick: bool) -> Iterator[Finding]` and is picked up by its name."""
