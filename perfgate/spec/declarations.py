"""Finds an entry's definition in C, C++ or CUDA source and reads its parameters as written.

Only names are taken on trust. The compiler says what the types are, since typedefs and macros can hide them.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import tree_sitter
import tree_sitter_cuda
from tree_sitter import Node

from perfgate.spec.documents import decode

_IDENTIFIER = re.compile(r"[^\W\d]\w*")
_QUALIFIERS = {"const", "volatile", "register", "restrict", "__restrict", "__restrict__", "struct", "enum"}
_BUILTIN_TYPES = {"void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned"}


@dataclass(frozen=True)
class Declaration:
    name: str
    """With its namespaces."""
    parameters: tuple[tuple[str, str], ...]
    """Each one's name, and its type as written."""
    is_global: bool
    is_template: bool
    line: int = field(compare=False)


def definitions(source: bytes) -> list[Declaration]:
    """Every function defined outside a class. Branches of an #if can define the same one twice."""
    root = tree_sitter.Parser(_language()).parse(decode(source).encode()).root_node
    return list(_walk(root))


def named(found: list[Declaration], entry: str) -> list[Declaration]:
    wanted = entry.partition("<")[0]
    exact = [each for each in found if each.name == wanted]
    return list(dict.fromkeys(exact or [each for each in found if each.name.endswith(f"::{wanted}")]))


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_cuda.language())


def _walk(root: Node) -> Iterator[Declaration]:
    pending = [(root, "")]
    while pending:
        node, scope = pending.pop()
        if node.type == "function_definition" and (declaration := _declaration(node, scope)):
            yield declaration
        elif node.type not in ("field_declaration_list", "declaration"):
            if node.type == "namespace_definition" and (name := node.child_by_field_name("name")):
                scope = f"{scope}{_text(name)}::"
            pending.extend((child, scope) for child in reversed(node.named_children))


def _declaration(definition: Node, scope: str) -> Declaration | None:
    declarator = definition.child_by_field_name("declarator")
    while declarator and declarator.type != "function_declarator":
        declarator = declarator.child_by_field_name("declarator")
    if declarator is None:
        return None
    name, parameters = declarator.child_by_field_name("declarator"), declarator.child_by_field_name("parameters")
    if name is None or parameters is None:
        return None
    groups: list[list[str]] = [[]]
    for child in parameters.children[1:-1]:
        if child.type == ",":
            groups.append([])
        else:
            groups[-1].extend(_tokens(child))
    if groups in ([[]], [["void"]]):
        groups = []
    return Declaration(
        name=scope + "".join(_tokens(name)),
        parameters=tuple(_parameter(tokens, index) for index, tokens in enumerate(groups)),
        is_global=any("__global__" in _text(part) for part in definition.children if part.end_byte <= name.start_byte),
        is_template=definition.parent is not None and definition.parent.type == "template_declaration",
        line=name.start_point.row + 1,
    )


def _parameter(tokens: list[str], index: int) -> tuple[str, str]:
    """Works on tokens, because an unknown macro such as RESTRICT derails the parser's idea of the name."""
    if "=" in tokens:
        tokens = tokens[: tokens.index("=")]
    is_array = "[" in tokens
    if is_array:
        tokens = tokens[: tokens.index("[")]
    if "(" in tokens and tokens[-1] == ")" and is_array:  # float (*rows)[N]
        tokens = [token for token in tokens if token not in ("(", "*", ")")]
    words = [token for token in tokens if _IDENTIFIER.fullmatch(token) and token not in _QUALIFIERS]
    has_name = len(words) > 1 and tokens[-1] == words[-1] and tokens[-1] not in _BUILTIN_TYPES and tokens[-2] != "::"
    name, kind = (tokens[-1], tokens[:-1]) if has_name else (f"arg{index}", tokens)
    return name, " ".join([*(token for token in kind if token != "register"), *("*" if is_array else "")])


def _tokens(root: Node) -> Iterator[str]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type != "comment" and node.child_count == 0 and not node.is_missing:
            yield _text(node)
        pending.extend(reversed(node.children))


def _text(node: Node) -> str:
    return (node.text or b"").decode()
