"""Data sets, and the loader that serves them in batches."""

from minidl.utils.data.dataloader import DataLoader, default_collate
from minidl.utils.data.dataset import Dataset, Subset, TensorDataset, random_split
from minidl.utils.data.sampler import SubsetRandomSampler, WeightedRandomSampler

__all__ = [
    "DataLoader", "Dataset", "Subset", "SubsetRandomSampler", "TensorDataset",
    "WeightedRandomSampler", "default_collate", "random_split",
]  # fmt: skip
