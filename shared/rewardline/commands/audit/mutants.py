"""Small changes to a Python program, and to the inputs of its tests."""

import ast
import copy
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rewardline.commands.audit.golds.programs import Call

MOST_MUTANTS = 60
NEW_INPUTS = 60

_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add,),
    ast.Div: (ast.FloorDiv, ast.Mult),
    ast.FloorDiv: (ast.Mod,),
    ast.Mod: (ast.FloorDiv,),
    ast.Pow: (ast.Mult,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
    ast.BitXor: (ast.BitOr,),
    ast.LShift: (ast.RShift,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
    ast.Lt: (ast.LtE, ast.NotEq),
    ast.LtE: (ast.Lt,),
    ast.Gt: (ast.GtE, ast.NotEq),
    ast.GtE: (ast.Gt,),
    ast.Eq: (ast.LtE, ast.GtE),
    ast.NotEq: (ast.Lt, ast.Gt),
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any", "sorted": "list"}


class Mutant(NamedTuple):
    source: str
    change: str


def mutants_of(program: ast.Module) -> list[Mutant]:
    changes = [(at, new) for at, node in enumerate(ast.walk(program)) for new in _replacements(node)]
    mutants = []
    for at, new in random.Random(0).sample(changes, min(len(changes), MOST_MUTANTS)):
        changed = copy.deepcopy(program)
        old: Any = list(ast.walk(changed))[at]
        change = f"line {old.lineno}: `{_first_line(old)}` becomes `{_first_line(new)}`"
        mutants.append(Mutant(ast.unparse(_Replace(old, new).visit(changed)), change))
    return mutants


class _Replace(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: ast.AST) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> ast.AST:
        return self._new if node is self._old else self.generic_visit(node)


def _first_line(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0][:80]


def _replacements(node: ast.AST) -> Iterator[ast.AST]:
    def changed(**fields: Any) -> ast.AST:
        new = copy.copy(node)
        vars(new).update(fields)
        return new

    match node:
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp():
            yield from (changed(op=other()) for other in _OPERATORS.get(type(node.op), ()))
        case ast.Compare(ops=[first, *rest]):
            yield from (changed(ops=[other(), *rest]) for other in _OPERATORS.get(type(first), ()))
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(other) for other in (value + 1, value - 1) if other >= 0)
        case ast.If() | ast.IfExp():
            yield from (changed(test=ast.Constant(value)) for value in (True, False))
        case ast.UnaryOp(op=ast.Not() | ast.USub()):
            yield node.operand
        case ast.Call(func=ast.Name(id="abs"), args=[argument]):
            yield argument
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _OPPOSITES:
            yield changed(func=ast.Name(_OPPOSITES[name]))
        case ast.Expr(value=ast.Call()) | ast.Break() | ast.Continue():
            yield ast.Pass()
        case ast.Return(value=ast.BinOp() | ast.Compare() | ast.Call() | ast.BoolOp() | ast.Name()):
            yield from (changed(value=ast.Constant(value)) for value in (True, False, 0))


def nearby_calls(calls: Sequence[Call]) -> list[Call]:
    """Calls like the tests' own. Types, signs, lengths and order are kept, so that most stay valid inputs."""
    chance = random.Random(0)
    made = []
    for call in chance.choices(calls, k=NEW_INPUTS):
        values = [*call.args, *call.kwargs.values()]
        lengths = {len(each) for each in values if isinstance(each, str | list | tuple)}
        # A number that equals an argument's length is probably that length.
        free = [at for at, each in enumerate(values) if not (isinstance(each, int) and each in lengths)]
        for at in chance.sample(free, min(len(free), chance.randint(1, 2))):
            for _ in range(chance.randint(1, 3)):
                values[at] = _nudged(values[at], chance)
        keywords = dict(zip(call.kwargs, values[len(call.args) :], strict=True))
        made.append(Call(call.function, values[: len(call.args)], keywords))
    return made


def nearby_stdin(inputs: Sequence[str]) -> list[str]:
    """Inputs with one number changed by one. A first line is kept if there are others, since it counts them."""
    chance = random.Random(0)
    made = []
    for text in chance.choices(inputs, k=NEW_INPUTS):
        start = text.strip().find("\n") + 1
        if numbers := list(re.compile(r"(?<!\S)[1-9][0-9]{0,8}(?!\S)").finditer(text, start)):
            found = chance.choice(numbers)
            largest = max(int(each[0]) for each in numbers)
            step = 1 if int(found[0]) == 1 or (int(found[0]) < largest and chance.random() < 0.5) else -1
            made.append(f"{text[: found.start()]}{int(found[0]) + step}{text[found.end() :]}")
    return made


def _nudged(value: Any, chance: random.Random) -> Any:
    match value:
        case bool():
            return not value
        case int() | float():
            near = value + chance.choice([-3, -2, -1, 1, 2, 3])
            return near if (near > 0) == (value > 0) and near else value
        case str() if value:
            at, other = chance.randrange(len(value)), chance.choice(value)
            is_alike = (value[at].isalpha() and other.isalpha()) or (value[at].isdigit() and other.isdigit())
            return value[:at] + other + value[at + 1 :] if is_alike or not re.search(r"\w", value) else value
        case list() | tuple() if value:
            items, at = list(value), chance.randrange(len(value))
            are_numbers = all(isinstance(each, int | float) for each in items)
            is_binary = are_numbers and set(items) == {0, 1}
            items[at] = 1 - items[at] if is_binary else _nudged(items[at], chance)
            if are_numbers and len(items) > 2 and list(value) == sorted(value):
                items.sort()
            return type(value)(items)
        case dict() if value:
            key = chance.choice(list(value))
            return value | {key: _nudged(value[key], chance)}
    return value
