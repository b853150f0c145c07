"""The differential fuzzer: `python -m tests.fuzz --help`, or `make fuzz`."""

import json
import secrets
import signal
import sys
from contextlib import closing
from pathlib import Path

import click

from tests.fuzz.backends import BACKENDS
from tests.fuzz.campaign import KINDS, Tally, jobs, shrunk
from tests.fuzz.workers import Job, Workers


@click.command()
@click.option("--cases", default=2000, show_default=True, help="Stop after this many are compiled.")
@click.option("--seed", help="Any text. It is fresh by default.")
@click.option("--start", default=0, help="The position to resume from.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice(KINDS))
@click.option("--backend", "backends", multiple=True, type=click.Choice(BACKENDS))
@click.option("--tries", default=300, show_default=True, help="For shrinking each new failure.")
@click.option("--save", default="build/fuzz", show_default=True, type=Path, help="For failures.")
@click.option("--replay", type=click.File(), help="Run and shrink a saved failure again.")
def main(cases, seed, start, kinds, backends, tries, save, replay):
    """Compile random cases, compare them with the evaluator, and shrink those that fail."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which ends the workers too
    with closing(Workers()) as workers:
        if replay:
            job = Job(*json.load(replay))
            outcome = workers.run(job)
            if outcome.verdict == "failed":
                job, outcome = shrunk(workers, job, outcome, tries)
                _save(save, job, outcome)
            print(f"{outcome.details}\n\n{outcome.verdict} {outcome.cause}")
            sys.exit(outcome.verdict == "failed")
        seed, tally = seed or secrets.token_hex(4), Tally()
        print(f"--seed {seed} --start {start}", flush=True)
        for position, job in enumerate(jobs(seed, start, kinds, backends), start + 1):
            outcome = workers.run(job)
            is_new = outcome.cause not in tally.causes
            tally.add(job, outcome)
            if outcome.verdict == "failed":
                job, outcome = shrunk(workers, job, outcome, tries * is_new)
                path = _save(save, job, outcome)
                print(f"{job.kind} on {job.backend}: {outcome.cause}; see {path}", flush=True)
            if position % 500 == 0:
                print(f"--seed {seed} --start {position}: {tally.summary()}", flush=True)
            if tally.compiled >= cases or (tally.read >= cases and not tally.compiled):
                break
    print(f"--seed {seed} --start {position}: {tally.summary()}\n{tally}")
    sys.exit(bool(tally.causes))


def _save(folder, job, outcome):
    folder.mkdir(parents=True, exist_ok=True)
    name = "".join(letter if letter.isalnum() else "-" for letter in job.seed)
    (folder / f"{name}.json").write_text(json.dumps(job))
    (folder / f"{name}.txt").write_text(outcome.details + "\n")
    return folder / f"{name}.txt"


main()
