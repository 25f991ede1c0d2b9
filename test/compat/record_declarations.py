"""Prints the record of a release's installed headers, which declarations.py turns into compile-time checks.

    python test/compat/record_declarations.py PREFIX/include/lockstep COMPILER_FLAG... > declarations.tsv

It is run once for a release, and never by the tests. It needs libclang's Python bindings (the package `clang`, 21 or
newer), and the compiler flags must let libclang find the third-party headers and Clang's own (-resource-dir).
Check the record against the release itself: libclang misspells a std::array whose length is deduced or is a class's
constant, and those few rows must be corrected in the record.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import AccessSpecifier, AvailabilityKind, Cursor, Index, PrintingPolicy, TranslationUnit, Type
from clang.cindex import CursorKind as Kind

Row = tuple[str, ...]
TEMPLATES = (Kind.CLASS_TEMPLATE, Kind.FUNCTION_TEMPLATE, Kind.TYPE_ALIAS_TEMPLATE_DECL, Kind.CONCEPT_DECL)
CLASSES = (Kind.CLASS_DECL, Kind.STRUCT_DECL)
TRAITS = (
    *("is_default_constructible", "is_copy_constructible", "is_move_constructible"),
    *("is_copy_assignable", "is_move_assignable", "is_aggregate"),
)


def spell(kind: Type, cursor: Cursor) -> str:
    return str(kind.get_fully_qualified_name(PrintingPolicy.create(cursor)))


def parameters(function: Cursor, required_only: bool = False) -> str:
    def has_default(parameter: Cursor) -> bool:
        return any(token.spelling == "=" for token in parameter.get_tokens())

    kept = [each for each in function.get_arguments() if not (required_only and has_default(each))]
    return ", ".join(spell(each.type, each) for each in kept)


def function_rows(function: Cursor, name: str, owner: str) -> Iterator[Row]:
    everything, required = parameters(function), parameters(function, required_only=True)
    if function.kind == Kind.CONSTRUCTOR:
        yield from (("constructor", owner, each) for each in dict.fromkeys((everything, required)))
        return
    qualifiers = function.type.spelling.rpartition(")")[2]
    signature = f"{spell(function.result_type, function)}({everything}){qualifiers}"
    if owner and not function.is_static_method():
        yield "virtual" if function.is_virtual_method() else "method", name, signature
        if required != everything:
            yield "method_call", name, required
    else:
        yield "function", name, signature
        if required != everything:
            yield "call", name, required


def class_rows(cursor: Cursor, name: str, traits: dict[str, set[str]]) -> Iterator[Row]:
    is_final = any(child.kind == Kind.CXX_FINAL_ATTR for child in cursor.get_children())
    found = [trait for trait in TRAITS if trait in traits.get(cursor.type.spelling, ())]
    yield "final" if is_final else "class", name, " ".join(trait.removeprefix("is_") for trait in found)
    for child in cursor.get_children():
        if child.access_specifier == AccessSpecifier.PUBLIC:
            yield from rows(child, traits, name)


def rows(cursor: Cursor, traits: dict[str, set[str]], owner: str = "") -> Iterator[Row]:
    """The rows of one declaration, with names relative to its namespace."""
    name = f"{owner}::{cursor.spelling}" if owner else cursor.spelling
    if cursor.availability == AvailabilityKind.NOT_AVAILABLE:
        return
    if cursor.kind in CLASSES and cursor.is_definition():
        yield from class_rows(cursor, name, traits)
    elif cursor.kind == Kind.CXX_BASE_SPECIFIER:
        yield "base", owner, spell(cursor.type, cursor)
    elif cursor.kind in (Kind.FUNCTION_DECL, Kind.CXX_METHOD, Kind.CONSTRUCTOR, Kind.CONVERSION_FUNCTION):
        yield from function_rows(cursor, name, owner)
    elif cursor.kind in (Kind.FIELD_DECL, Kind.VAR_DECL):
        yield "field" if cursor.kind == Kind.FIELD_DECL else "variable", name, spell(cursor.type, cursor)
    elif cursor.kind in (Kind.TYPE_ALIAS_DECL, Kind.TYPEDEF_DECL):
        yield "alias", name, spell(cursor.underlying_typedef_type, cursor)
    elif cursor.kind == Kind.ENUM_DECL:
        values = [child for child in cursor.get_children() if child.kind == Kind.ENUM_CONSTANT_DECL]
        yield "enum", name, " ".join(f"{value.spelling}={value.enum_value}" for value in values)
    elif cursor.kind in TEMPLATES and cursor.spelling != owner.rpartition("::")[2]:
        yield "template", name, ""


def declarations(scope: Cursor, namespace: str) -> Iterator[tuple[str, Cursor]]:
    for child in scope.get_children():
        if child.kind == Kind.NAMESPACE and (namespace or child.spelling == "lockstep"):
            yield from declarations(child, f"{namespace}::{child.spelling}".removeprefix("::"))
        elif namespace and child.semantic_parent.kind == Kind.NAMESPACE:
            yield namespace, child


def classes_in(cursor: Cursor) -> Iterator[str]:
    if cursor.kind in CLASSES and cursor.is_definition():
        yield cursor.type.spelling
        for child in cursor.get_children():
            if child.access_specifier == AccessSpecifier.PUBLIC:
                yield from classes_in(child)


def parse(source: str, flags: list[str]) -> TranslationUnit:
    return Index.create().parse("all.cpp", flags, unsaved_files=[("all.cpp", source)])


def find_traits(includes: str, flags: list[str]) -> dict[str, set[str]]:
    """Asks the compiler, since these depend on members that the headers do not spell out."""
    names = [name for _, cursor in declarations(parse(includes, flags).cursor, "") for name in classes_in(cursor)]
    questions = [(name, trait) for name in names for trait in TRAITS]
    asked = ",\n".join(f"answer{i} = std::{trait}_v<{name}>" for i, (name, trait) in enumerate(questions))
    *_, answers = parse(f"{includes}enum Answers {{ {asked} }};", flags).cursor.get_children()
    traits = defaultdict(set)
    for (name, trait), answer in zip(questions, answers.get_children(), strict=True):
        if answer.enum_value:
            traits[name].add(trait)
    return traits


def main() -> None:
    root = Path(sys.argv[1])
    flags = [f"-I{root}", *sys.argv[2:]]
    headers = sorted(root.rglob("*.h"))
    includes = "".join(f'#include "{path}"\n' for path in headers)
    traits, unit = find_traits(includes, flags), parse(includes, flags)
    if errors := [str(each) for each in unit.diagnostics if each.severity >= each.Error]:
        sys.exit("\n".join(errors))
    by_header = defaultdict(list)
    for namespace, cursor in declarations(unit.cursor, ""):
        by_header[Path(cursor.location.file.name)].append((namespace, cursor))

    for path in headers:
        included = re.findall(r'^#include "?(<[^>]+>|[^"]+)', path.read_text(), re.MULTILINE)
        lines, current = [("header", str(path.relative_to(root)), " ".join(included))], ""
        for namespace, cursor in by_header[path]:
            if namespace != current:
                lines.append(("namespace", current := namespace, ""))
            for kind, name, detail in rows(cursor, traits):
                lines.append((kind, name, detail.replace(f"{namespace}::", "").replace(" &", "&").replace(" *", "*")))
        for line in dict.fromkeys(lines):
            # Highway names a namespace after the instruction set that it compiles for.
            print(re.sub(r"\bN_[A-Z0-9]+\b", "HWY_NAMESPACE", "\t".join(line)).rstrip())


if __name__ == "__main__":
    main()
