"""Jinja as transformers sets it up for chat templates, with limits on time and size."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

MOST_SOURCE_CHARACTERS = 1 << 18
MOST_SECONDS = 5.0
MOST_SIZE = 1 << 26  # of any string, list or number

_deadline: ContextVar[float] = ContextVar("deadline")


def _check_size(size: float) -> None:
    if size > MOST_SIZE:
        raise jinja2.TemplateError(f"a string, list or number is over the limit of {MOST_SIZE}")


@jinja2.pass_context  # which also keeps Jinja from computing it while compiling
def _checked(_: Context, value: Any) -> Any:
    if time.monotonic() > _deadline.get():
        raise jinja2.TemplateError(f"it ran past the limit of {MOST_SECONDS:g} seconds")
    if isinstance(value, str | bytes | list | tuple):
        _check_size(len(value))
    elif isinstance(value, int):
        _check_size(abs(value))
    return value


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class _Generation(Extension):
    """{% generation %} marks what to train on, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def __init__(self) -> None:
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        self.filters |= {"tojson": _to_json, "checked": _checked}
        self.globals["raise_exception"] = _refuse
        self.globals["strftime_now"] = lambda format: datetime.now().strftime(format)
        del self.globals["lipsum"]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            _check_size(abs(float(left) ** right))
        for items, times in (left, right), (right, left):
            if isinstance(items, str | bytes | list | tuple) and isinstance(times, int):
                _check_size(len(items) * times)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _checked(context, super().call(context, function, *args, **kwargs))

    def concat(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            _check_size(size := size + len(piece))
            kept.append(piece)
        return "".join(kept)


class _Rewriter(NodeTransformer):
    """Checks the limits in each loop and wherever a value can grow, and edits the literals."""

    def __init__(self, edit: Callable[[str], str]) -> None:
        self._edit = edit

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        def checked(value: nodes.Expr) -> nodes.Filter:
            return nodes.Filter(value, "checked", [], [], None, None, lineno=node.lineno)

        super().generic_visit(node)
        match node:
            case nodes.TemplateData():
                node.data = self._edit(node.data)
            case nodes.Const(value=str()):
                node.value = self._edit(node.value)
            case nodes.For():
                node.body.insert(0, nodes.ExprStmt(checked(nodes.Const(0)), lineno=node.lineno))
            case nodes.Const(value=int()) | nodes.BinExpr() | nodes.Concat() | nodes.Filter():
                return checked(node)
        return node


def compile_template(source: str, edit: Callable[[str], str]) -> jinja2.Template:
    """`edit` is applied to all text in the template, and to each string."""
    if len(source) > MOST_SOURCE_CHARACTERS:
        raise jinja2.TemplateError(f"it is over the limit of {MOST_SOURCE_CHARACTERS} characters")
    environment = _Environment()
    tree = _Rewriter(edit).visit(environment.parse(source))
    return environment.from_string(tree.set_environment(environment))


def run_template(template: jinja2.Template, variables: Mapping[str, object]) -> str:
    _deadline.set(time.monotonic() + MOST_SECONDS)
    return template.render(variables)
