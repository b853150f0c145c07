"""The `tensorc` command."""
