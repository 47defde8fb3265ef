"""Errors whose message is all that a user needs."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

OUT_OF_MEMORY = "out of memory; leave large columns out with --keep_columns, or set LOKY_MAX_CPU_COUNT lower"


class InputError(ValueError):
    """Something that the user supplied cannot be used. The message names it and the remedy."""


def exit_status(command: Callable[[], object]) -> int:
    """Runs a command, turning the failures that are not bugs into one line and a status."""
    try:
        command()
    except InputError as error:
        return complain(error, status=2)
    except MemoryError:
        return complain(OUT_OF_MEMORY, status=1)
    except OSError as error:
        return complain(error, status=1)
    except KeyboardInterrupt:
        return complain("interrupted; run the same command again to continue", status=1)
    return 0


def complain(problem: object, status: int) -> int:
    with suppress(OSError):
        print("error:", " ".join(str(problem).splitlines()), file=sys.stderr)
    return status


def show(lines: Iterable[str]) -> None:
    """A closed stdout, as after `| head`, is no failure of the work that the lines report."""
    try:
        print(*lines, sep="\n", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
