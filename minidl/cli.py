"""The `minidl` command: `lab` hands out the lessons, `progress` reads them, and `course` sets
them as assignments.

The work is done in minidl/course/. Here the arguments are checked, all before anything is written.
"""

import argparse
import difflib
import os
import shlex
import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from minidl.core.errors import ArgumentError, MinidlError
from minidl.course.handout import TOUR, hand_out, is_outdated
from minidl.course.marking import make_course
from minidl.course.tally import progress

__all__ = ["main"]

LESSONS = Path("minidl-lessons")
_OUR_OPTIONS = ["copy-only", "no-solutions", "install-from"]
_FOLDER_OPTIONS = ("notebook-dir", "ServerApp.root_dir")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minidl", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    lab = commands.add_parser(
        "lab",
        allow_abbrev=False,
        usage="minidl lab [DIR] [--copy-only] [--no-solutions] [--install-from ADDRESS] "
        "[JupyterLab's options]",
        help="copy the lessons to a folder, and open the tour in JupyterLab",
        description="Copy the lessons to DIR (default: minidl-lessons), never over a file that is "
        "already there, and open the tour. Other options, such as --port 8890, go to JupyterLab.",
    )
    lab.add_argument("--copy-only", action="store_true", help="stop after the copy")
    lab.add_argument("--no-solutions", action="store_true", help="leave the solutions out")

    about = "show which exercises are passed in the saved notebooks, and what comes next"
    tally = commands.add_parser("progress", help=about, description=about)
    tally.add_argument(
        "folder", metavar="DIR", nargs="?", type=_path, help="default: minidl-lessons, or else here"
    )

    about = "make an nbgrader course, with one assignment for each lesson"
    course = commands.add_parser("course", allow_abbrev=False, help=about, description=about)
    course.add_argument("folder", metavar="DIR", type=_path)
    course.add_argument(
        "own", metavar="NOTEBOOK", nargs="*", default=[], type=_path, help="your own, instead"
    )
    for command in (lab, course):
        command.add_argument(
            "--install-from",
            metavar="ADDRESS",
            help="for Colab: start each lesson with a cell that installs minidl from there",
        )
    return parser


def _split_folder(rest: list[str]) -> tuple[Path, list[str]]:
    """The folder, and JupyterLab's options. JupyterLab knows which of those take a value."""
    flags, aliases = _jupyter_options() if any(x.startswith("-") for x in rest) else ({}, {})
    folders, options, waiting = list[str](), list[str](), rest[::-1]
    while waiting:
        word = waiting.pop()
        name, has_value, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            (options if word.endswith(".ipynb") else folders).append(word)
        elif name in flags or name in ("help-all", "version"):
            options.append(word)
        elif name not in aliases and "." not in name:  # as in --ServerApp.port
            near = difflib.get_close_matches(name, [*_OUR_OPTIONS, *flags, *aliases], n=1)
            advice = f" Did you mean --{near[0]}?" if near else ""
            raise ArgumentError(f"there is no option {word}.{advice}")
        elif not has_value and (not waiting or waiting[-1].startswith("--")):
            raise ArgumentError(f"{word} needs a value.")
        elif name in _FOLDER_OPTIONS:
            folders.append(value if has_value else waiting.pop())
        else:
            options.append(word if has_value else f"{word}={waiting.pop()}")
    if len({_path(folder).resolve() for folder in folders}) > 1:
        raise ArgumentError(f"give one folder, not {' and '.join(folders)}.")
    if options:
        _check_values(options)
    return _path(folders[0]) if folders else LESSONS, options


def _jupyter_options() -> tuple[dict[str, Any], dict[str, Any]]:
    from jupyter_server import serverapp  # slow to import, so only if there are options
    from jupyterlab.labapp import LabApp

    return serverapp.flags | LabApp.flags, serverapp.aliases | LabApp.aliases


def _check_values(options: list[str]) -> None:
    from jupyter_server.serverapp import ServerApp
    from traitlets import TraitError
    from traitlets.config.loader import KVArgParseConfigLoader

    flags, aliases = _jupyter_options()
    try:
        given = KVArgParseConfigLoader(options, aliases, flags).load_config()
        ServerApp(config=given)
    except TraitError as error:
        raise ArgumentError(str(error)) from None


def lab_arguments(folder: Path, options: Sequence[str]) -> list[str]:
    """JupyterLab's command line. A default is left out if the user gave that option."""
    defaults = {
        f"--ServerApp.root_dir={folder.resolve()}": ("notebook-dir", "root_dir"),
        f"--LabApp.default_url=/lab/tree/{TOUR}": ("default_url",),
        # The question about Jupyter's news would cover the first stepper.
        f"--LabApp.app_settings_dir={Path(__file__).with_name('course') / 'lab'}": (
            "settings_dir",
        ),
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


def _lab(args: argparse.Namespace, rest: list[str]) -> None:
    folder, options = _split_folder(rest)
    if args.copy_only and options:
        raise ArgumentError(
            f"--copy-only starts no JupyterLab, so it cannot use {shlex.join(options)}"
        )
    try:
        copied, kept = hand_out(folder, not args.no_solutions, args.install_from)
    except OSError as error:
        sys.exit(f"minidl: cannot copy the lessons to {folder}: {error.strerror}")
    print(f"Copied {len(copied)} notebooks to {folder.resolve()}", flush=True)
    if kept:
        untouched = ", with any solutions in them" if args.no_solutions else ""
        print(f"Left {len(kept)} that were already there as they are{untouched}", flush=True)
    if older := [path.name for path in kept if is_outdated(path)]:
        print(f"Older than the installed lesson, unless its text was edited: {', '.join(older)}")
        print("To get the new one, rename your copy and run this again.", flush=True)
    if not args.copy_only:
        from jupyterlab.labapp import LabApp

        LabApp.launch_instance(argv=lab_arguments(folder, options))


def _course(args: argparse.Namespace) -> None:
    try:
        written, kept = make_course(args.folder, args.own, args.install_from)
    except OSError as error:
        sys.exit(f"minidl: cannot make the course in {args.folder}: {error.strerror}")
    new, old = (
        [path.stem for path in paths if path.suffix == ".ipynb"] for paths in (written, kept)
    )
    print(
        f"Made {len(new)} assignment{'s' * (len(new) != 1)} in {args.folder.resolve() / 'source'}"
    )
    if old:
        print(f"Left {len(old)} that were already there as they are")
    print(f"Next, in that course's folder: nbgrader generate_assignment {[*new, *old][0]}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    if rest and args.command != "lab":
        parser.error(f"unrecognized arguments: {shlex.join(rest)}")
    try:
        if args.command == "lab":
            _lab(args, rest)
        elif args.command == "course":
            _course(args)
        else:
            print(progress(args.folder or (LESSONS if LESSONS.is_dir() else ".")))
    except MinidlError as error:
        parser.error(str(error))
