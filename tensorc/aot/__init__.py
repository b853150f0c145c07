"""Ahead-of-time export: a folder of C that builds into a library, and calls to it from Python."""
