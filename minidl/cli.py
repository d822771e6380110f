"""The `minidl` command."""

import argparse
import os
import shlex
import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path

from minidl.course.handout import TOUR, hand_out

__all__ = ["main"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minidl", allow_abbrev=False)
    lab = parser.add_subparsers(dest="command", required=True).add_parser(
        "lab",
        allow_abbrev=False,
        usage="minidl lab [DIR] [--copy-only] [--no-solutions] [JupyterLab's options]",
        help="copy the lessons to a folder, and open the tour in JupyterLab",
        description="Copy the lessons to DIR (default: minidl-lessons), never over a file that is "
        "already there, and open the tour. Other options, such as --port 8890, go to JupyterLab.",
    )
    lab.add_argument("--copy-only", action="store_true", help="stop after the copy")
    lab.add_argument("--no-solutions", action="store_true", help="leave the solutions out")
    return parser


def _split_folder(rest: list[str]) -> tuple[Path, list[str]]:
    """DIR comes before JupyterLab's options, so the 8890 of `--port 8890` is not taken for it."""
    if rest and not rest[0].startswith("-"):
        return Path(rest[0]).expanduser(), rest[1:]
    return Path("minidl-lessons"), rest


def lab_arguments(folder: Path, options: Sequence[str]) -> list[str]:
    """JupyterLab's command line. A default is left out if the user gave that option."""
    defaults = {
        f"--ServerApp.root_dir={folder.resolve()}": ("notebook-dir", "root_dir"),
        f"--LabApp.default_url=/lab/tree/{TOUR}": ("default_url",),
    }
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        defaults["--allow-root"] = ("allow-root", "allow_root")
    try:
        webbrowser.get()
    except webbrowser.Error:
        defaults["--no-browser"] = ("browser",)  # JupyterLab then prints its address
    given = [option.partition("=")[0] for option in options if option.startswith("-")]
    kept = [d for d, names in defaults.items() if not any(g.endswith(names) for g in given)]
    return [*kept, *options]


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    folder, options = _split_folder(rest)
    if args.copy_only and options:
        parser.error(f"--copy-only starts no JupyterLab, so it cannot use {shlex.join(options)}")
    try:
        copied, kept = hand_out(folder, solutions=not args.no_solutions)
    except OSError as error:
        sys.exit(f"minidl: cannot copy the lessons to {folder}: {error.strerror}")
    print(f"Copied {len(copied)} notebooks to {folder.resolve()}", flush=True)
    if kept:
        untouched = ", with any solutions in them" if args.no_solutions else ""
        print(f"Left {len(kept)} that were already there as they are{untouched}", flush=True)
    if not args.copy_only:
        from jupyterlab.labapp import LabApp  # slow to import, and --copy-only does not need it

        LabApp.launch_instance(argv=lab_arguments(folder, options))
