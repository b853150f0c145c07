"""The operator library. Each operator is declared as tensor expressions, as a user's would be."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from te.ops import (
    activations,
    arithmetic,
    blocks,
    convolution,
    creation,
    detection,
    determinants,
    images,
    indexing,
    linalg,
    logic,
    mathematics,
    memories,
    normalization,
    patches,
    pooling,
    quantization,
    recurrent,
    reductions,
    regions,
    sampling,
    scans,
    segments,
    sequences,
    shapes,
    signals,
    slicing,
    sorting,
    suppression,
    transformers,
)
from te.ops.activations import *
from te.ops.arithmetic import *
from te.ops.blocks import *
from te.ops.convolution import *
from te.ops.creation import *
from te.ops.detection import *
from te.ops.determinants import *
from te.ops.images import *
from te.ops.indexing import *
from te.ops.linalg import *
from te.ops.logic import *
from te.ops.mathematics import *
from te.ops.memories import *
from te.ops.normalization import *
from te.ops.patches import *
from te.ops.pooling import *
from te.ops.public import public as _public
from te.ops.quantization import *
from te.ops.recurrent import *
from te.ops.reductions import *
from te.ops.regions import *
from te.ops.sampling import *
from te.ops.scans import *
from te.ops.segments import *
from te.ops.sequences import *
from te.ops.shapes import *
from te.ops.signals import *
from te.ops.slicing import *
from te.ops.sorting import *
from te.ops.suppression import *
from te.ops.transformers import *

# In the order of the reference.
FAMILIES = (
    arithmetic,
    logic,
    mathematics,
    activations,
    reductions,
    normalization,
    creation,
    shapes,
    blocks,
    slicing,
    indexing,
    linalg,
    determinants,
    transformers,
    memories,
    convolution,
    patches,
    pooling,
    quantization,
    images,
    regions,
    detection,
    suppression,
    scans,
    sorting,
    segments,
    sequences,
    recurrent,
    signals,
    sampling,
)
NAMES = sorted(name for family in FAMILIES for name in family.__all__)
globals().update({name: _public(globals()[name]) for name in NAMES})
if not TYPE_CHECKING:  # which would take a computed list for an empty one, and see no operators
    __all__ = NAMES
