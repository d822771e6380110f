"""PyTorch's spellings that teach nothing, and the import paths of earlier releases."""
