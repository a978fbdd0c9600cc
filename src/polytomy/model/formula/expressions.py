"""One factor of a formula, parsed against an allow-list. Nothing here is ever run as Python.

An expression is a nested tuple: ("column", name), ("constant", number or text), or (operation, *operands).
"""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

from polytomy.data.labels import spelt
from polytomy.errors import PolytomyError, listing

Expression = tuple[Any, ...]

FUNCTIONS = ("I", "center", "scale", "log", "sqrt")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "and", "or")
JUMPS = (*COMPARISONS, "//", "%")  # operations whose value changes only in steps
# A factor's outermost call may also be one of these; the names are those of its options, in order.
CODINGS = {"C": ("base",), "poly": ("degree",), "bs": ("df", "knots", "degree"), "cr": ("df", "knots")}

_OPERATORS: dict[type, str] = {
    **{
        ast.Add: "+",
        ast.Sub: "-",
        ast.Mult: "*",
        ast.Div: "/",
        ast.Pow: "**",
        ast.FloorDiv: "//",
        ast.Mod: "%",
    },
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "and", ast.Or: "or", ast.BitAnd: "and", ast.BitOr: "or"},
}
_WORDS = re.compile(
    r"""(?P<kept>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"""
    r"""|\b(?:and|or|True|False)\b(?!\.)|[^\W\d][\w.]*(?=\s*(?:\(|=(?!=))))"""
    r"""|`(?P<quoted>[^`]+)`|(?P<name>[^\W\d][\w.]*)|\^"""
)
_DEEPEST = 100


@dataclass(frozen=True)
class Factor:
    expression: Expression
    coding: str = ""  # a key of CODINGS, or empty
    options: tuple[tuple[str, Any], ...] = ()
    text: str = field(default="", compare=False)  # as it reads in a term's name
    is_number: bool = field(default=False, compare=False)  # written I(x), which asks for the column as a number

    @classmethod
    def column(cls, name: str) -> Factor:
        return cls(("column", name), text=name)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part[1] for part in walk(self.expression) if part[0] == "column"))

    @property
    def bare(self) -> str | None:
        """The column's name, if the factor is that column untransformed."""
        return self.expression[1] if self.expression[0] == "column" and self.coding in ("", "C") else None

    @property
    def source(self) -> str:
        """As a formula writes it."""
        if not self.bare:
            return self.text
        options = "".join(f", {name}={value!r}" for name, value in self.options)
        return f"C({spelt(self.bare)}{options})" if self.coding else self.text if self.is_number else spelt(self.bare)

    @property
    def numeric_variables(self) -> set[str]:
        """Columns that must hold numbers: all but those used whole or tested for equality."""
        parts = [part for part in walk(self.expression) if part[0] not in ("column", "constant", "==", "!=")]
        found = {operand[1] for part in parts for operand in part[1:] if operand[0] == "column"}
        whole = self.is_number or self.coding not in ("", "C")
        return set(self.variables) if whole and self.expression[0] == "column" else found


def walk(expression: Expression) -> list[Expression]:
    operands = () if expression[0] in ("column", "constant") else expression[1:]
    return [expression, *(part for operand in operands for part in walk(operand))]


def parse_factor(text: str) -> Factor:
    names: list[str] = []

    def disguise(match: re.Match[str]) -> str:
        # Columns may be called `class` or `a.b`, which Python would not parse as names.
        if match["kept"] or match[0] == "^":
            return match["kept"] or "**"
        names.append(match["quoted"] or match["name"])
        return f"_{len(names) - 1}"

    try:
        node = ast.parse(" ".join(_WORDS.sub(disguise, text).splitlines()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise PolytomyError("This is not a column, or arithmetic on columns.") from error
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in CODINGS and node.args:
        coding, expression = node.func.id, _convert(node.args[0], names)
        whole = coding == "C" and expression[0] == "column"
        factor = Factor(expression, coding, _options(node, coding), expression[1] if whole else text)
    else:
        factor = Factor(_convert(node, names), text=text, is_number=True)
    if not factor.variables:
        raise PolytomyError("This term uses no column.")
    return factor


def _options(call: ast.Call, coding: str) -> tuple[tuple[str, Any], ...]:
    allowed = CODINGS[coding]
    given = dict(zip(allowed, call.args[1:])) | {str(keyword.arg): keyword.value for keyword in call.keywords}
    if len(given) != len(call.args) - 1 + len(call.keywords) or not set(given) <= set(allowed):
        raise PolytomyError(f"{coding}() takes a column and then only {listing(allowed)}.")
    options = []
    for name, node in sorted(given.items()):
        items = [_constant(item) for item in node.elts] if isinstance(node, ast.List | ast.Tuple) else None
        options.append((name, _constant(node) if items is None else tuple(items)))
    return tuple(options)


def _constant(node: ast.expr) -> Any:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
        value = _constant(node.operand)
        if not isinstance(value, str):
            return -value
    elif isinstance(node, ast.Constant) and (
        isinstance(node.value, str) or (isinstance(node.value, int | float) and abs(node.value) < 1e300)
    ):
        return node.value
    raise PolytomyError('Only a plain number or a quoted label can stand here, as in df=4 or base="low".')


def _convert(node: ast.expr, names: list[str], depth: int = 0) -> Expression:
    if depth > _DEEPEST:
        raise PolytomyError(f"This expression is nested more than {_DEEPEST} deep. Compute it as a column first.")

    def convert(operand: ast.expr) -> Expression:
        return _convert(operand, names, depth + 1)

    match node:
        case ast.Name(id=name) if re.fullmatch(r"_\d+", name) and int(name[1:]) < len(names):
            return ("column", names[int(name[1:])])
        case ast.Constant():
            return ("constant", _constant(node))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            inner = convert(operand)
            if inner[0] == "constant" and isinstance(sign, ast.USub):
                return ("constant", _constant(node))
            return ("-" if isinstance(sign, ast.USub) else "+", ("constant", 0), inner)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            return (_OPERATORS[type(operator)], convert(left), convert(right))
        case ast.BoolOp(op=connective, values=values):
            return (_OPERATORS[type(connective)], *map(convert, values))
        case ast.Compare(left=left, ops=tests, comparators=rest) if all(type(test) in _OPERATORS for test in tests):
            sides = [left, *rest]
            if any(isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr) for side in sides):
                raise PolytomyError("Put each comparison in brackets, as in I((x > 1) & (z < 2)).")
            pairs = [(_OPERATORS[type(test)], convert(a), convert(b)) for test, a, b in zip(tests, sides, rest)]
            return pairs[0] if len(pairs) == 1 else ("and", *pairs)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords) if name in FUNCTIONS:
            if len(arguments) != 1 or keywords:
                raise PolytomyError(f"{name}() takes exactly one argument.")
            return convert(arguments[0]) if name == "I" else (name, convert(arguments[0]))
        case ast.Call(func=ast.Name(id=name)) if name in CODINGS:
            raise PolytomyError(f"{name}() needs a column, and cannot stand inside another function.")
        case ast.Call(func=ast.Name(id="each")):
            raise PolytomyError("each() goes around a whole term, as in each(log(x)).")
        case ast.Call(func=function):
            raise PolytomyError(
                f"A formula cannot call {ast.unparse(function)!r}. It knows {', '.join([*CODINGS, *FUNCTIONS])} "
                "and each; compute anything else as a column first."
            )
    raise PolytomyError("A formula allows only columns, numbers, arithmetic and comparisons here.")


def polynomial(expression: Expression) -> tuple[int, frozenset[Expression]]:
    """The expression's degree as a polynomial, and what it is a polynomial in."""
    operation, *operands = expression
    if operation == "constant":
        return 0, frozenset()
    if operation in ("+", "-", "*", "/", "**", "center", "scale"):
        degrees, symbols = zip(*map(polynomial, operands))
        inputs = frozenset().union(*symbols)
        if operation == "**":
            if operands[1][0] == "constant" and operands[1][1] in range(1, 20):
                return degrees[0] * int(operands[1][1]), inputs
        elif operation != "/" or degrees[1] == 0:
            return sum(degrees) if operation == "*" else max(degrees), inputs
    return 1, frozenset([expression])
