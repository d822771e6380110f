"""The built-in ops, one file a family. Importing a file registers its ops."""
