"""Reads the definitions in an unpacked wheel from their syntax trees, for a package that cannot be imported here."""

import ast
import importlib.util
from functools import cache


class Wheel:
    def __init__(self, folder):
        self.folder = folder

    def path_of(self, module):
        stem = self.folder.joinpath(*module.split("."))
        return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)

    def find(self, module, name):
        """The module and statement that define a name, following imports. Raises LookupError if there are none."""
        path = self.path_of(module)
        for node in _statements(_parsed(path).body) if path else ():
            if isinstance(node, ast.ImportFrom):
                package = module if path.name == "__init__.py" else module.rpartition(".")[0]
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    if name == (alias.asname or alias.name):
                        return self.find(source, alias.name)
            elif name in _names_defined_by(node):
                return module, node
        raise LookupError(f"{module} has no {name}")

    def value(self, module, name):
        return self.find(module, name)[1].value

    def members(self, module, name):
        """A class's methods, fields and the attributes that its methods set, with those that it inherits."""
        module, definition = self.find(module, name)
        members = {}
        for base in reversed(definition.bases):
            base = base.value if isinstance(base, ast.Subscript) else base
            if isinstance(base, ast.Name) and self.has(module, base.id):
                members |= self.members(module, base.id)
        for node in ast.walk(definition):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                members.setdefault(node.attr, (module, node))
        return members | {each: (module, node) for node in definition.body for each in _names_defined_by(node)}

    def has(self, module, name):
        try:
            self.find(module, name)
        except LookupError:
            return False
        return True

    def fields(self, module, name):
        """What a class is made from: the parameters of its `__init__`, or else its annotated fields."""
        members = self.members(module, name)
        if "__init__" in members:
            return dict.fromkeys(parameters_of(members["__init__"][1]))
        return {key: found for key, found in members.items() if isinstance(found[1], ast.AnnAssign)}


def parameters_of(function):
    return [each.arg for each in (*function.args.args, *function.args.kwonlyargs) if each.arg not in ("self", "cls")]


@cache
def _parsed(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def _statements(body):
    for node in body:
        yield from _statements(node.body + node.orelse) if isinstance(node, ast.If) else [node]


def _names_defined_by(node):
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]
