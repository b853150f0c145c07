"""The passes over a kernel's loops, in the order that they run."""

from dataclasses import replace

from codegen.ir import Block, Kernel
from codegen.passes.borders import split_borders
from codegen.passes.gathers import shuffle_gathers
from codegen.passes.inner_reductions import expand_inner_reductions
from codegen.passes.invariants import hoist_invariants
from codegen.passes.operations import expand_operations
from codegen.passes.pieces import cut_pieces
from codegen.passes.pipelines import fetch_ahead
from codegen.passes.registers import promote_to_registers
from codegen.passes.scatters import shuffle_scatters
from codegen.passes.tiles import expand_tiles
from codegen.passes.vectors import vectorize
from codegen.passes.words import load_words
from schedules.machine import Machine


def optimize_kernel(kernel: Kernel, machine: Machine) -> Kernel:
    return replace(kernel, body=_run(kernel.body, machine))


def _run(block: Block, machine: Machine) -> Block:
    block = cut_pieces(block)  # a loop for each input of a concat
    block = hoist_invariants(block)  # what a long vector loop would work out again and again
    block = expand_tiles(block, machine)  # whole and partial tiles apart; unroll; cut into vectors
    if not machine.is_gpu:  # where neighbouring work-items would part ways
        block = split_borders(block)  # a loop's interior needs no guards
    block = vectorize(block)  # loops over lanes become vector values
    block = promote_to_registers(block)  # small buffers become variables
    if machine.is_gpu:
        block = fetch_ahead(block)  # the next slice is on its way while this one is used
    if machine.isa != "portable" and not machine.groups:  # which may be big-endian
        block = load_words(block)  # neighbours that are joined into a word are read as one
    block = shuffle_gathers(block)  # strided reads become whole loads and shuffles
    block = shuffle_scatters(block)  # and so do strided stores
    block = expand_inner_reductions(block)  # a reduction inside a value becomes loops before it
    return expand_operations(block)  # NumPy's semantics, in what the hardware offers
