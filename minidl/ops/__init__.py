"""The built-in ops, one file a family. Importing a file registers its ops.

A name in a file's `__all__` is public, as `md.<name>`. The layers in `nn` import the rest.
"""

from minidl.ops import inplace
from minidl.ops.arithmetic import *
from minidl.ops.arrange import *
from minidl.ops.casts import *
from minidl.ops.compare import *
from minidl.ops.complex import *
from minidl.ops.creation import *
from minidl.ops.einsum import *
from minidl.ops.elementwise import *
from minidl.ops.gather import *
from minidl.ops.join import *
from minidl.ops.layers.activation import *
from minidl.ops.layers.softmax import *
from minidl.ops.linalg import *
from minidl.ops.logic import *
from minidl.ops.piecewise import *
from minidl.ops.power import *
from minidl.ops.random import *
from minidl.ops.reduce.counting import *
from minidl.ops.reduce.extremes import *
from minidl.ops.reduce.products import *
from minidl.ops.reduce.statistics import *
from minidl.ops.reduce.sums import *
from minidl.ops.sequence import *
from minidl.ops.shape import *
from minidl.ops.trigonometry import *
