"""Try every pair of a function's options, as listed by its signature.

    @each_pair(cpopda.tuning_curve, {("anytime", "method"): "cannot be chosen"},
               confidence=[0.5], anytime=[{"anytime": True, "focus": 4}], method=["dkw", "ks"])
    def test_tuning_curve(options):
        ...  # call the function with **options, and check a known truth or a relation

Each option needs a list of values other than its default, so a new one cannot be missed. A value
that is a dict holding the option's own name also sets the other arguments that it cannot do
without. The test may translate a value, such as a label, into what the function takes. The second
argument lists the pairs that are refused, each with text from its error. Write "name", or
"name=value" if only that value is refused. `test_option_pairs.py` checks that every public
function and method with two or more options is tried.
"""

import inspect
import itertools

import pytest

TRIED = set()


def options_of(function):
    """Return the names of the arguments that have a default, or that can only be named."""
    given = inspect.signature(function).parameters.values()
    return [x.name for x in given if x.default is not x.empty or x.kind == x.KEYWORD_ONLY]


def _settings(name, value):
    return value if isinstance(value, dict) and name in value else {name: value}


def _plain(value):
    return isinstance(value, str | int | float | tuple | None)


def each_pair(function, refused=None, /, **values):
    """Run a test with each value of each option, beside each value of every other."""
    names, refused = options_of(function), refused or {}
    assert set(values) == set(names), f"give values for exactly these options: {names}"
    TRIED.add(function)

    def decorate(check):
        def test(pair):
            for chosen in itertools.product(*(values[name] for name in pair)):
                first, second = map(_settings, pair, chosen)
                # Each option keeps its own value, whatever the other one needs.
                options = first | second | {pair[0]: first[pair[0]]}
                words = {*options, *(f"{k}={v}" for k, v in options.items() if _plain(v))}
                texts = [text for names, text in refused.items() if words >= set(names)]
                try:
                    if not texts:
                        check(options)
                        continue
                    with pytest.raises((TypeError, ValueError), match="|".join(texts)):
                        check(options)
                except BaseException:
                    print(f"With the options {options}")
                    raise

        test.pytestmark = getattr(check, "pytestmark", [])
        pairs = list(itertools.combinations(names, 2))
        return pytest.mark.parametrize("pair", pairs, ids="+".join)(test)

    return decorate
