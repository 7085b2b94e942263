"""Tries one input under limits of time and memory, and says what went wrong."""

import os
import pickle
import re
import resource
import signal
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import accel

from . import edits

# Past its time, code that never returns to Python is killed after this many CPU-seconds more.
_GRACE = 5


class Fault(NamedTuple):
    """Inputs of one `kind` most likely have one cause."""

    kind: str
    detail: str = ""


class _TooSlow(BaseException):
    pass


def _interrupt(*_):
    raise _TooSlow


def cap_memory(mebibytes):
    """Allow this process so much more address space than it has now."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (mebibytes << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _raised(error):
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if "algorithms" in Path(frame.filename).parts][-1:] or frames[-1:]
    kind = f"{type(error).__name__.lstrip('_')}-{Path(last[0].filename).stem.lstrip('_')}-{last[0].name.strip('<>')}"
    return Fault(kind, "".join(traceback.format_exception(error, limit=-8))[-4000:])


def _read(reader, path, expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            reader(path)
        except accel.InputError as error:
            if error.file is None:
                return Fault("unnamed-" + _raised(error).kind, f"the error names no file: {error}"[:4000])
        except (Exception, _TooSlow) as error:
            return _raised(error)
    for warning in caught:
        if not (expected and re.search(expected, str(warning.message))):
            place = f"{Path(warning.filename).stem.lstrip('_')}-{warning.lineno}"
            return Fault(f"{warning.category.__name__}-{place}", f"{warning.filename}: {warning.message}"[:4000])
    return None


def write(data, folder):
    """The file that an input stands for."""
    ending, content = edits.build(data) if edits.is_list(data) else ("", data)
    (path := folder / f"file{ending}").write_bytes(content)
    return path


def attempt(target, data, folder, seconds):
    """The fault that `data` shows, or None. `seconds` are of CPU time, so that a busy machine changes nothing."""
    spent = sum(os.times()[:2])
    resource.setrlimit(resource.RLIMIT_CPU, (int(spent + seconds + _GRACE), resource.getrlimit(resource.RLIMIT_CPU)[1]))
    path = write(data, folder)
    signal.signal(signal.SIGPROF, _interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return next(filter(None, (_read(reader, path, target.warnings) for reader in target.readers)), None)
    except _TooSlow as error:
        return _raised(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def in_child(work):
    """What `work()` returns in a process of its own, or a Fault if that dies."""
    source, sink = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(sink, pickle.dumps(work()))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(sink)
    with open(source, "rb") as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code:
        return Fault(f"died-{signal.Signals(-code).name if code < 0 else code}")
    return pickle.loads(answer) if answer else None
