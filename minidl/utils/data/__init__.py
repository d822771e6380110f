"""Data sets, and the loader that serves them in batches."""

from minidl.utils.data.dataloader import DataLoader, default_collate
from minidl.utils.data.dataset import Dataset, Subset, TensorDataset, random_split

__all__ = ["DataLoader", "Dataset", "Subset", "TensorDataset", "default_collate", "random_split"]
