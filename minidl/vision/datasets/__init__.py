"""Data sets of images on disk. The small ones that come with minidl are in `md.datasets`."""

from minidl.vision.datasets.base import DatasetError
from minidl.vision.datasets.cifar import CIFAR10
from minidl.vision.datasets.folder import ImageFolder
from minidl.vision.datasets.mnist import MNIST, FashionMNIST

__all__ = ["CIFAR10", "MNIST", "DatasetError", "FashionMNIST", "ImageFolder"]
