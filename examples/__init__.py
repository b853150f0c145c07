"""Programs that use tensorc. Each runs on its own, as in `python -m examples.demo`."""
