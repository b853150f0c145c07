"""The code: from a schedule to loops, through the passes, to source text."""
