"""How an exercise is marked: call the student's function, compare, and choose a hint."""

import copy
import inspect
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

SECONDS = 5  # of processor time, for one call of a student's function


@dataclass(frozen=True)
class Exercise:
    """A function to write, and how to tell what is wrong with an attempt.

    `steps` maps a hint to the arguments that test one idea, with the plainest idea first. A
    student hears only about the first step that fails, and so never about one that they got right.
    `mistakes` maps a more exact hint to a function that makes that mistake.
    """

    right: Callable
    steps: dict[str, list[tuple]]
    mistakes: dict[str, Callable]
    tolerance: float = 1e-6


@dataclass(frozen=True)
class Verdict:
    """What `check` found. It is true if the answer was right."""

    correct: bool
    message: str
    hint: str = ""

    def __bool__(self):
        return self.correct

    def _ipython_display_(self):
        """Show nothing at the end of a cell, since `check` has printed the verdict."""


class TooSlow(BaseException):
    """A call ran out of time. A student's `except Exception` does not catch it."""


def attempt(function, case):
    """Return what the function gives for these arguments, or the error that it raises."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*copy.deepcopy(case))
    except Exception as error:
        return error


def in_time(function, case):
    """Attempt a student's function, and raise `TooSlow` if it runs for too long."""
    deadline, theirs = time.process_time() + SECONDS, getattr(function, "__globals__", None)

    def watch(frame, event, argument):
        """Look at the clock at every call, and at every line that the student wrote."""
        if time.process_time() > deadline:
            raise TooSlow(case)
        return watch if frame.f_globals is theirs else None

    debugger = sys.gettrace()
    sys.settrace(watch)  # an alarm signal would not work on Windows
    try:
        return attempt(function, case)
    finally:
        sys.settrace(debugger)


def numbers(answer):
    """Return an answer as an array of floats, or None if it is not made of numbers."""
    try:
        if isinstance(answer, Mapping):
            answer = [answer[key] for key in sorted(answer)]
        return None if answer is None else np.asarray(answer, dtype=float).squeeze()
    except (TypeError, ValueError):
        return None


def same(answer, expected, tolerance):
    answer, expected = numbers(answer), numbers(expected)
    if answer is None or expected is None or answer.shape != expected.shape:
        return False
    return np.allclose(answer, expected, 0, tolerance, equal_nan=True)


def brief(value):
    """Write a value on one line, with the middle of a long array left out."""
    if isinstance(value, float):
        return f"{value:.6g}"
    with np.printoptions(precision=4, threshold=12, edgeitems=2):
        return " ".join((str(value) if isinstance(value, np.generic) else repr(value)).split())


def borrowing(function):
    """Return a warning if the function reads a number or an array from outside itself, or ""."""
    found = inspect.getclosurevars(function).globals if inspect.isfunction(function) else {}
    for name, value in found.items():
        if isinstance(value, int | float | np.ndarray) and np.any(value != np.inf):
            return f"\nAlso, your function reads `{name}` from the notebook. Did you mean it to?"
    return ""


def general_hint(function, case, answer, expected):
    """Return a hint for a slip that any exercise allows, or None."""
    if isinstance(answer, NameError):
        return "that name is not defined. Check its spelling, and run the cells above this one."
    if isinstance(answer, TypeError | AttributeError):
        return (
            "your idea may be right, but some value is not of the type that your code expects. "
            "Make the call above in a new cell, to see which line fails."
        )
    if not isinstance(answer, Exception):
        got, wanted = numbers(answer), numbers(expected)
        if got is not None and got.shape != wanted.shape:
            shape = f"an array of shape {np.shape(expected)}" if np.ndim(expected) else "one number"
            return f"the answer should be {shape}, and yours has the shape {got.shape}."
        if got is not None and not all(same(attempt(function, case), got, 0) for _ in range(3)):
            return "your answer changes from call to call. Work it out without random numbers."
    return None


def written(function, case):
    """Write out a call."""
    return f"{getattr(function, '__name__', 'it')}({', '.join(map(brief, case))})"


def mark(exercise, function):
    """Return the verdict on the first step that `function` gets wrong."""
    tried = []

    def differing(other):
        return (
            (case, answer)
            for case, answer in tried
            if not same(answer, attempt(other, case), exercise.tolerance)
        )

    for step, (step_hint, cases) in enumerate(exercise.steps.items()):
        try:
            tried += [(case, in_time(function, case)) for case in cases]
        except TooSlow as slow:
            found = f"{written(function, *slow.args)} did not end within {SECONDS:g} seconds."
            hint = f"look for a loop that never stops. Remember: {step_hint}"
            return Verdict(False, f"not yet.\n{found}", hint)
        if all(answer is ... for _, answer in tried):
            return Verdict(False, "not attempted yet.")
        if all(answer is None for _, answer in tried):
            return Verdict(False, "not yet.", "your function has no `return`.")
        if wrong := next(differing(exercise.right), None):
            case, answer = wrong
            expected = exercise.right(*case)
            if isinstance(answer, Exception):
                found = f"raised {type(answer).__name__}: {answer}"
            else:
                found = f"gave {brief(answer)}, not {brief(expected)}."
            known = (hint for hint, slip in exercise.mistakes.items() if not any(differing(slip)))
            hint = next(known, None)
            if step == 0 or isinstance(answer, NameError):  # later, the step is the likelier cause
                hint = hint or general_hint(function, case, answer, expected)
            hint = hint or step_hint + borrowing(function)
            return Verdict(False, f"not yet.\n{written(function, case)} {found}", hint)
    return Verdict(True, "correct.")
