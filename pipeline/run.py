"""`python -m pipeline.run`. Exit status: 0 committed, 2 refused before any work, 1 failed while running."""

import sys
from collections.abc import Sequence

from pipeline.launch.command import end_with, guarded


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> int:
    # Here, so that Ctrl-C during these imports is caught.
    from model.errors import complain, exit_status
    from pipeline.job import JobError
    from pipeline.launch.steps import launch

    try:
        return exit_status(lambda: launch(argv))
    except JobError as error:
        return complain(error, status=1)


if __name__ == "__main__":
    end_with(main(sys.argv[1:]))
