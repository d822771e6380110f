"""Images, spelled as in torchvision: `import minidl.vision as torchvision`."""

import sys

from minidl.compat.missing import explain_missing_names
from minidl.vision import datasets, transforms, utils

__all__ = ["datasets", "transforms", "utils"]

explain_missing_names(sys.modules[__name__], datasets, transforms, transforms.functional, utils)
