"""Teaches the generator of the API reference about lazy exports, and about fields that are declared by `option`."""

import ast
import importlib

import griffe


class Ligate(griffe.Extension):
    def on_package(self, *, pkg, **_):
        pkg.exports = list(importlib.import_module(pkg.name).__all__)

    def on_attribute_instance(self, *, node, attr, **_):
        match node:
            case ast.AnnAssign(value=ast.Call(func=ast.Name(id="option"), args=[default, *flags], keywords=keywords)):
                stated = {each.arg: each.value.value for each in keywords if isinstance(each.value, ast.Constant)}
                spelled = ", ".join(f"`{flag.value}`" for flag in flags if isinstance(flag, ast.Constant))
                attr.value = ast.unparse(default)
                attr.docstring = griffe.Docstring(f"{spelled}: {stated.get('help', '')}", parent=attr)
