"""Runs in the service's sandbox: finds mutants that agree with a program on its tests, and on no other input.

It reads a JSON object with `program`, `mutants`, `tested`, `untested` and `reads_stdin`. An input is a call, or
with `reads_stdin` a text. It prints up to three lists of a mutant's index, an untested input's index, and both
results. The mutants that differ most often come first.
"""

import io
import json
import re
import sys
from contextlib import redirect_stdout, suppress
from types import CodeType, FrameType
from typing import Any

PROGRAM_STEPS = 50_000
"""Lines that the program may run on one input. Counting lines gives the same verdict on any machine."""
ALL_STEPS = 3_000_000
MOST_CHARS = 280
"""The `code` reward reports only the start of a program's output."""


class TooSlow(BaseException):
    pass


class Runner:
    def __init__(self, reads_stdin: bool) -> None:
        self._reads_stdin = reads_stdin
        self.steps = self._limit = 0

    def run(self, program: CodeType, given: str, most_steps: int) -> str | None:
        """The result as text, or `None` if the program fails."""
        self._limit = self.steps + most_steps
        names: dict[str, Any] = {"__name__": "__main__" if self._reads_stdin else "solution"}
        sys.stdin = io.TextIOWrapper(io.BytesIO(given.encode()))
        sys.settrace(self._count)
        try:
            with redirect_stdout(io.StringIO()) as printed:
                with suppress(SystemExit):
                    exec(program, names)
                return (
                    " ".join(printed.getvalue().split()) if self._reads_stdin else _text(eval(given, names))
                )
        except (Exception, SystemExit, TooSlow):
            return None
        finally:
            sys.settrace(None)

    def _count(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_filename != "program":
            return None
        self.steps += 1
        if self.steps > self._limit:
            raise TooSlow
        return self._count


def _text(value: Any) -> str:
    """The same for values that tests take to be equal."""
    match value:
        case float():
            return str(int(value)) if value.is_integer() else f"{value:.6g}"
        case list() | tuple():
            return f"[{', '.join(map(_text, value))}]"
        case set() | frozenset():
            return f"{{{', '.join(sorted(map(_text, value)))}}}"
        case dict():
            return f"{{{', '.join(sorted(f'{_text(key)}: {_text(item)}' for key, item in value.items()))}}}"
    return re.sub(r" at 0x\w+", "", repr(value))


def main() -> None:
    job = json.load(sys.stdin)
    runner = Runner(job["reads_stdin"])
    program = compile(job["program"], "program", "exec")
    expected = {}
    for given in (*job["tested"], *job["untested"]):
        started = runner.steps
        result = runner.run(program, given, PROGRAM_STEPS)
        steps = runner.steps - started
        # A result that changes from run to run shows nothing about a mutant.
        if result is not None and result == runner.run(program, given, PROGRAM_STEPS):
            expected[given] = (result, 3 * steps + 200)

    found = []
    for index, source in enumerate(job["mutants"]):
        if runner.steps > ALL_STEPS:
            break
        mutant = compile(source, "program", "exec")
        tested = [each for each in job["tested"] if each in expected]
        if not tested or any(
            runner.run(mutant, each, expected[each][1]) != expected[each][0] for each in tested
        ):
            continue
        differences = [
            [index, at, expected[given][0][:25], result[:25]]
            for at, given in enumerate(job["untested"])
            if given in expected
            and (result := runner.run(mutant, given, expected[given][1])) not in (None, expected[given][0])
        ]
        if differences:
            found.append(differences)
    best = [differences[0] for differences in sorted(found, key=len, reverse=True)[:3]]
    while len(json.dumps(best)) > MOST_CHARS:
        best.pop()
    print(json.dumps(best))


if __name__ == "__main__":
    main()
