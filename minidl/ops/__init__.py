"""The built-in ops, one file a family. Importing a file registers its ops.

A name in a file's `__all__` is public, as `md.<name>`. The layers in `nn` import the rest.
"""

from minidl.core.allocator import keep_freed_memory
from minidl.ops import fit, inplace, layout, lookouts  # reached by name, through the registry
from minidl.ops.arithmetic import *
from minidl.ops.arrange import *
from minidl.ops.casts import *
from minidl.ops.compare import *
from minidl.ops.complex_parts import *
from minidl.ops.composed import *
from minidl.ops.constants import *
from minidl.ops.counting import *
from minidl.ops.creation import *
from minidl.ops.cumulative import *
from minidl.ops.einsum import *
from minidl.ops.elementwise import *
from minidl.ops.erf import *
from minidl.ops.extremes import *
from minidl.ops.gather import *
from minidl.ops.habits import *
from minidl.ops.identity import *
from minidl.ops.join import *
from minidl.ops.linalg import *
from minidl.ops.logic import *
from minidl.ops.piecewise import *
from minidl.ops.power import *
from minidl.ops.products import *
from minidl.ops.ragged import *
from minidl.ops.random import *
from minidl.ops.reduce import *
from minidl.ops.sequence import *
from minidl.ops.shape import *
from minidl.ops.softmax import *
from minidl.ops.sort import *
from minidl.ops.statistics import *
from minidl.ops.trigonometry import *

keep_freed_memory()
