"""`python -m minidl`, for when the `minidl` command is not on the PATH."""

from minidl.cli import main

if __name__ == "__main__":
    main()
