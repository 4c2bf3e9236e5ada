"""Small changes to the lessons' solutions, and random cases that tell when a change matters.

`CASES` draws an exercise's arguments. It favours small counts and multiples of 1/8, so that ties
and exact boundaries are common, and floating point holds them exactly.
"""

import ast
import copy

import numpy as np

import cpopda

OPERATORS = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq, ast.LtE],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
}
CONFUSED = {
    "ceil": ["floor", "round"],
    "min": ["max"],
    "max": ["min", "mean"],
    "all": ["any"],
    "mean": ["sum", "median", "max"],
    "sum": ["mean"],
    "log": ["log2"],
    "cdf": ["sf"],
    "sf": ["cdf"],
    "sort": ["unique"],
    "inf": ["nan"],
}


def changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def slips(node):
    """Yield what a student might write in place of this part of the code."""
    if isinstance(node, ast.Compare):
        yield from (changed(node, ops=[op()]) for op in OPERATORS[type(node.ops[0])])
    if isinstance(node, ast.BinOp | ast.AugAssign):
        yield from (changed(node, op=op()) for op in OPERATORS.get(type(node.op), []))
    if isinstance(node, ast.BinOp):  # a dropped term
        yield from (node.left, node.right)
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.Call) and node.args:  # a forgotten sort, clip, root or rounding
        yield node.args[0]
    if isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    if isinstance(node, ast.If):
        yield ast.Pass()
    if isinstance(node, ast.Attribute):
        yield from (changed(node, attr=other) for other in CONFUSED.get(node.attr, []))
    is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
    if is_number or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)):
        yield from (ast.BinOp(node, op(), ast.Constant(1)) for op in (ast.Add, ast.Sub))


def variants(node):
    """Yield a copy of the tree for each slip that can be made in it."""
    yield from slips(node)
    for field, value in ast.iter_fields(node):
        names_a_tool = isinstance(node, ast.Call | ast.Attribute) and isinstance(value, ast.Name)
        if isinstance(value, ast.AST) and not names_a_tool:
            yield from (changed(node, **{field: each}) for each in variants(value))
        for at, item in enumerate(value if isinstance(value, list) else []):
            for each in variants(item):
                yield changed(node, **{field: [*value[:at], each, *value[at + 1 :]]})


def mutants(solution, name, names):
    """Yield the text and the function of each mutant of the solution's function."""
    statements = ast.parse(solution).body
    at = next(i for i, each in enumerate(statements) if getattr(each, "name", None) == name)
    for tree in variants(ast.Module(statements[: at + 1], [])):
        text, scope = ast.unparse(ast.fix_missing_locations(tree)), dict(names)
        exec(text, scope)
        yield text, scope[name]


def share(r):
    return r.integers(1, 8) / 8


def count(r, most=12):
    return int(r.integers(1, most + 1))


def tied(r, n=None):
    return r.integers(-2, 9, n or count(r)) / 4


def positive(r, n):
    return r.integers(1, 5, n).astype(float)


def of_one_length(draw):
    return lambda r: draw(r, count(r))


def rows_of_labels(r, n):
    return r.multinomial(8, [1 / 3] * 3, n) / 8, r.integers(3, size=n), share(r)


def calibrated(r):
    """Return a number of rows and an alpha for which the threshold is finite."""
    return 6 + count(r, 40), share(r)


CASES = {
    "1.1": lambda r: (share(r), r.choice([0.25, 0.5, 0.75, 0.8, 0.9, 0.99])),
    "1.2": lambda r: (tied(r), count(r, 5), r.random()),
    "1.3": lambda r: (tied(r), count(r, 5)),
    "1.4": lambda r: (np.arange(1.0 * count(r, 80)), np.array([count(r, 80) - 1.0])),
    "2.1": lambda r: (count(r), share(r)),
    "2.2": lambda r: (r.random((count(r), 4)), *cpopda.band_limits(4)),
    "2.3": lambda r: (count(r), share(r)),
    "2.4": lambda r: (np.sort(r.random(count(r))),),
    "3.1": of_one_length(lambda r, n: (tied(r, n), positive(r, n), 20 * r.random())),
    "3.2": of_one_length(
        lambda r, n: (np.where(r.random(n) < 0.4, np.nan, r.random(n)), count(r, 4) + 0.1)
    ),
    "3.3": lambda r: (count(r), share(r)),
    "3.4": lambda r: (share(r), count(r)),
    "4.1": lambda r: (tied(r), share(r)),
    "4.2": lambda r: (*calibrated(r), share(r)),
    "4.3": of_one_length(
        lambda r, n: (tied(r, n), positive(r, n), tied(r, 3), positive(r, 3), 0.5)
    ),
    "4.4": of_one_length(lambda r, n: (tied(r, n), r.integers(5, size=n), share(r))),
    "5.1": lambda r: (count(r, 10), 6 + count(r, 2), r.choice([0.125, 0.25, 0.5])),
    "5.2": lambda r: (tied(r), tied(r)),
    "5.3": lambda r: (share(r), 8, count(r, 7)),
    "5.4": lambda r: (0.3 + 3 * r.random(), count(r), share(r)),
    "6.1": calibrated,
    "6.2": of_one_length(rows_of_labels),
    "6.3": lambda r: (count(r, 9), 9, count(r)),
    "7.1": lambda r: (r.permutation(6), tied(r, 6), count(r, 6)),
    "7.2": lambda r: (share(r), count(r, 8)),
    "7.3": lambda r: (r.random(count(r)) < 0.8, count(r, 4) / 4, 0.5 ** count(r, 3)),
    "7.4": lambda r: (count(r), share(r)),
    "8.1": lambda r: (r.random((9, 3)) < 0.6, r.permutation(9) % 3),
    "8.2": of_one_length(lambda r, n: (tied(r, n), positive(r, n), count(r, 4), share(r))),
    "8.3": lambda r: (tied(r), share(r), share(r)),
    "8.4": lambda r: (-np.sort(-r.integers(3, size=(7, 4)) / 2), np.arange(4) / 4, share(r)),
}
