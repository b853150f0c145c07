"""The tuner, and the records that carry what it finds to `build` and `export`."""
