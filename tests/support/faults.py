"""Runs the job in a real child process that meets a fault at its n-th change to the output folder."""

import errno
import itertools
import multiprocessing
import os
import resource
import signal
import sys
from contextlib import contextmanager

from model.storage.local import LocalStorage
from pipeline import run

# Forking from a server that has imported Beam makes each child start in milliseconds.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "pipeline.launch.runners", "pipeline.launch.steps"])


def run_with_fault(argv, fault, at):
    """The exit status, negative for a signal."""
    child = _processes.Process(target=_child, args=(argv, fault, at))
    child.start()
    child.join(120)
    return child.exitcode


def _child(argv, fault, at):
    steps = itertools.count()
    create, delete = LocalStorage.create, LocalStorage.delete

    def step():
        if next(steps) != at:
            return
        if fault == "full disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.kill(os.getpid(), getattr(signal, fault))

    @contextmanager
    def faulty_create(self, path):
        with create(self, path) as stream:
            yield stream
            step()
        step()

    def faulty_delete(self, path):
        step()
        delete(self, path)

    if fault == "file size limit":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (at, at))
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        LocalStorage.create, LocalStorage.delete = faulty_create, faulty_delete
    status = run.main(argv)
    sys.stderr.flush()
    os._exit(status)
