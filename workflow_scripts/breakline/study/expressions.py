"""The expressions of `quantities`, `exclude`, `when` and `fail_if`, and numbers such as `2**31 - 1`."""

import ast
import copy
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes, InvalidExpression

from breakline.errors import suggestion
from breakline.text import FILE_VALUE
from breakline.units import UNIT_LITERAL, exact, read_unit_literal

MAX_BITS = 256
REFERENCE = "reference."
_NAMED_SIZES = {"bool": 1, "char": 1, "byte": 1, "half": 2, "short": 2, "single": 4, "double": 8, "long": 8}
_SIZED_TYPE = re.compile(r"(?:u?int|b?float|complex|real|fp|bf|[fiuc])(8|16|32|64|128)(?:_\w+)?")
# Beside operators, FILE:NAME stands in backquotes if it holds a slash, a hyphen or a space.
_SPELLINGS = re.compile(
    rf"""("[^"]*"|'[^']*')|`([^`]+)`|([\w.]*[A-Za-z][\w.]*:[A-Za-z_][\w.@#]*|\breference\.\w+)"""
    rf"|(\^)|(?<![\w.])({UNIT_LITERAL})"
)


class Spelled(float):
    """This decimal remembers how it was typed."""

    text: str

    def __new__(cls, text: str) -> "Spelled":
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


def version_order(text: str) -> list[tuple[int, str]]:
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"\d+|[^\d.]+", text)]


class NotANumber(ArithmeticError):
    """Every comparison with nan is false, so that a broken result would pass any test."""


class Uncomputable(ValueError):
    def __init__(self, formula: str, message: str) -> None:
        super().__init__(message)
        self.formula = formula


class _Quotients(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        call = ast.Call(ast.Name("quotient", ast.Load()), [node.left, node.right], [])
        return call if isinstance(node.op, ast.Div) else node


def itemsize(dtype: object) -> int:
    name = str(dtype).lower().rpartition(".")[2]
    if name in _NAMED_SIZES:
        return _NAMED_SIZES[name]
    # `f8` is 8 bytes to NumPy and 8 bits to others; `float` is 8 bytes in Python and 4 in C.
    if (sized := _SIZED_TYPE.fullmatch(name)) and name not in ("f8", "i8", "u8", "c8", "c16", "real8"):
        return int(sized[1]) // 8
    raise ValueError(f"the size of '{dtype}' is unknown or ambiguous; use a name such as float32 or int8")


def _power(base: float, exponent: float) -> float:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > MAX_BITS:
        raise ValueError(f"the number is too large (above 2**{MAX_BITS})")
    result: float = base**exponent
    return result


def _quotient(dividend: float, divisor: float) -> float:
    """Divide, and keep a whole quotient exact, as in n * (n - 1) / 2."""
    are_whole = isinstance(dividend, int) and isinstance(divisor, int)
    return dividend // divisor if are_whole and dividend % divisor == 0 else dividend / divisor


def _on_numbers(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        for operand in (left, right):
            if not isinstance(operand, int | float):
                raise ValueError(f"'{operand}' is not a number")
        return operation(left, right)

    return apply


def _comparison(operation: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: Any, right: Any) -> bool:
        if not isinstance(left, str) and not isinstance(right, str):
            if left != left or right != right:
                raise NotANumber
            return operation(left, right)
        if operation in (operator.eq, operator.ne):
            return operation(str(left), str(right))
        return operation(version_order(str(left)), version_order(str(right)))

    return compare


def _contains(item: Any, collection: Any) -> bool:
    if isinstance(collection, str):
        return str(item) in collection
    return any(_OPERATORS[ast.Eq](item, member) for member in collection)


_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_OPERATORS: dict[Any, Any] = {
    **DEFAULT_OPERATORS,
    **{each: _comparison(DEFAULT_OPERATORS[each]) for each in _COMPARISONS},
    ast.Add: _on_numbers(operator.add),
    ast.Mult: _on_numbers(operator.mul),
    ast.Div: _on_numbers(_quotient),
    ast.Mod: _on_numbers(operator.mod),
    ast.Pow: _on_numbers(_power),
    ast.LShift: _on_numbers(lambda number, bits: number * _power(2, bits)),
    ast.In: _contains,
    ast.NotIn: lambda item, collection: not _contains(item, collection),
}
_CALLABLE = (itemsize, min, max, abs, int, round, math.ceil, math.floor, math.sqrt, math.log2)
FUNCTIONS: dict[str, Any] = {function.__name__: function for function in _CALLABLE}


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        names_of: dict[str, str] = {}  # Each stands in for a name that Python would not take.

        def for_python(match: re.Match[str]) -> str:
            if name := match[2] or match[3]:
                stand_in = f"_name{len(names_of)}"
                names_of[stand_in] = name
                return stand_in
            return match[1] or ("**" if match[4] else str(read_unit_literal(match[5])))

        is_one_name = FILE_VALUE.fullmatch(text) and " " not in text
        source = _SPELLINGS.sub(for_python, f"`{text}`" if is_one_name else text.strip())
        try:
            self._tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as error:
            hint = "; compare with ==" if re.search(r"[^=!<>]=[^=]", source) else ""
            raise ValueError(f"'{text}' is not an expression{hint}") from error
        self.names: set[str] = set()
        called: list[ast.expr] = []
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Call):
                called.append(node.func)
                if (name := ast.unparse(node.func)) not in FUNCTIONS:
                    raise ValueError(f"unknown function '{name}'; {suggestion(name, FUNCTIONS)}")
            elif isinstance(node, ast.Name) and node not in called:
                node.id = names_of.get(node.id, node.id)
                self.names.add(node.id)
            elif isinstance(node, ast.Constant) and isinstance(node.value, float):
                spelling = ast.get_source_segment(source, node) or ""
                whole = "e" in spelling.lower() and node.value.is_integer()
                node.value = int(node.value) if whole else Spelled(spelling)
            elif isinstance(node, ast.comprehension | ast.Attribute | ast.JoinedStr):
                raise ValueError(f"'{text}' may hold only arithmetic, comparisons and simple functions")
        self._evaluator = EvalWithCompoundTypes(operators=_OPERATORS, functions=dict(FUNCTIONS))

    @property
    def is_condition(self) -> bool:
        """A bare name may hold 0 or 1."""
        return not isinstance(self._tree, ast.BinOp | ast.Call | ast.Tuple | ast.Constant)

    @property
    def as_python(self) -> str:
        """Return Python source, which needs a function `quotient` where the expression divides."""
        return ast.unparse(_Quotients().visit(copy.deepcopy(self._tree)))

    @property
    def has_text(self) -> bool:
        return any(
            isinstance(node, ast.Constant) and isinstance(node.value, str) for node in ast.walk(self._tree)
        )

    def __call__(self, names: Mapping[str, Any]) -> Any:
        self._evaluator.names = names
        try:
            result = self._evaluator.eval(self.text, previously_parsed=self._tree)
        except (InvalidExpression, ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise Uncomputable(self.text, f"cannot compute '{self.text}': {error}") from error
        if isinstance(result, int | float) and not abs(result) <= 2**MAX_BITS:
            raise Uncomputable(self.text, f"'{self.text}' is too large (above 2**{MAX_BITS})")
        return exact(result) if type(result) is float else result


@cache
def expression(text: str) -> Expression:
    return Expression(text)


def read_number(text: str) -> int | float:
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        raise ValueError(f"'{text}' is ambiguous; write {text.replace(',', '_')}")
    try:
        parsed = Expression(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
    number = None if parsed.names else parsed({})
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise ValueError(f"'{text}' is not a number")
    return exact(number)
