"""`python -m tensorc` is the `tensorc` command."""

from tensorc.cli.commands import main

main(prog_name="tensorc")
