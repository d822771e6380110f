"""The built-in ops, one file a family. Importing a file registers its ops."""

from minidl.core.allocator import keep_freed_memory

keep_freed_memory()
