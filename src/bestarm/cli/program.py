"""The user's program as a function of a candidate. No shell ever sees the candidate's text."""

import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from bestarm.cli.output import listed
from bestarm.errors import InputError

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}|\{([^{}]*)\}")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish")
_TAIL_BYTES = 4096


class ProgramError(Exception):
    """The program gave no value for one candidate."""


def _last_line(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = output.read().decode(errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else ""


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """End a process and all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


class Program:
    """A command whose arguments may hold {column}. Its value is the last line that it prints."""

    def __init__(self, command: Sequence[str], columns: Sequence[str], timeout: float | None) -> None:
        if timeout is not None and not 0 < timeout <= threading.TIMEOUT_MAX:
            raise InputError(f"--timeout must be a positive number of seconds, not {timeout}.")
        self._command, self._columns, self._timeout = command, columns, timeout
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._is_stopped = False
        self._check()

    def _check(self) -> None:
        program = shutil.which(self._command[0])
        if program is None:
            raise InputError(
                f"{self._command[0]!r} is not a program that can be run. Give the program and each argument "
                "as separate words, with ./ before a program in this folder."
            )
        if sys.platform == "win32" and program.lower().endswith((".bat", ".cmd")):
            raise InputError("Windows runs a batch file through a shell. Name the program that it calls.")
        offered = listed((repr(f"{{{name}}}") for name in self._columns), 20)
        used = [[match[2] for match in _PLACEHOLDER.finditer(word) if match[2]] for word in self._command]
        for name in (name for names in used for name in names):
            if name.isidentifier() and name not in self._columns:
                raise InputError(
                    f"The command has {{{name}}}, but the candidates have only {offered}. "
                    f"Write {{{{{name}}}}} for the braces themselves."
                )
        holders = [place for place, names in enumerate(used) if set(names) & set(self._columns)]
        if not holders:
            raise InputError(f"The command must name the candidate with one of {offered}.")
        for place in holders:
            before = self._command[:place]
            if any(Path(word).name in _SHELLS for word in before) and re.fullmatch(r"-[a-z]*c", before[-1]):
                raise InputError(
                    "A shell would run the candidate's text as code. Pass it as an argument of the script: "
                    f"sh -c './program \"$1\"' sh {{{self._columns[0]}}}"
                )

    def arguments(self, candidate: Mapping[str, str]) -> list[str]:
        def fill(match: re.Match[str]) -> str:
            return f"{{{match[1]}}}" if match[2] is None else candidate.get(match[2], match[0])

        return [self._command[0], *(_PLACEHOLDER.sub(fill, word) for word in self._command[1:])]

    def __call__(self, candidate: Mapping[str, str]) -> float:
        # Files, since a pipe would fill memory with chatter and stay open while any grandchild lives.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            code = self._run(self.arguments(candidate), output, errors)
            printed, complaint = _last_line(output), _last_line(errors)
        if code:
            ending = f"exit code {code}" if code > 0 else f"killed by signal {-code}"
            raise ProgramError(f"{ending}: {complaint[:200]}" if complaint else ending)
        with suppress(ValueError):
            if math.isfinite(value := float(printed)):
                return value
        raise ProgramError(f"the last line printed, {printed[:80]!r}, is not a finite number")

    def _run(self, arguments: list[str], output: IO[bytes], errors: IO[bytes]) -> int:
        with self._lock:
            if self._is_stopped:
                raise KeyboardInterrupt
            try:
                process = subprocess.Popen(
                    arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
                )
            except (OSError, ValueError) as error:
                raise ProgramError(f"could not start: {error}") from error
            self._running.add(process)
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            _kill(process)

        # `wait(timeout)` polls, which would leave the worker idle for up to 50 ms a job.
        timer = threading.Timer(self._timeout or threading.TIMEOUT_MAX, expire)
        timer.start()
        code = process.wait()
        timer.cancel()
        with self._lock:
            self._running.discard(process)
        if code and self._is_stopped:
            raise KeyboardInterrupt
        if code and expired.is_set():
            raise ProgramError(f"no result within {self._timeout:g} s")
        return code

    def stop(self) -> None:
        """End the running jobs, and start no more."""
        with self._lock:
            self._is_stopped = True
            for process in self._running:
                _kill(process)
