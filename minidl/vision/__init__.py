"""Images, spelled as in torchvision: `import minidl.vision as torchvision`."""

from minidl.vision import datasets, transforms, utils

__all__ = ["datasets", "transforms", "utils"]
