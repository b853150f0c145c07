"""Where it runs. Each target detects its machine, compiles source, and calls the result."""
