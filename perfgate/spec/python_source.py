"""What can be read from Python source without running it."""

import ast


def imports(text: str) -> set[str]:
    """The top-level packages that the code names. Raises `SyntaxError`."""
    nodes = list(ast.walk(ast.parse(text)))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    return {name.partition(".")[0] for name in names}


def array_library(text: str) -> str | None:
    imported = imports(text)
    return next((name for name in ("torch", "cupy") if name in imported), None)
