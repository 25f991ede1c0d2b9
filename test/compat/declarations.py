"""Reads release/declarations.tsv, and writes C++ that compiles only if a header still has what the record lists."""

from dataclasses import dataclass, field
from pathlib import Path

# These released classes have become aliases, and C++ cannot forward-declare an alias. docs/api.md says so.
ALIASED = {"Claim", "FamilyLoop", "Heir", "Job", "Replayer", "Tally"}

# In a record's row, `name` is what is declared, `owner` its class, and `detail` a type or a list of parameter types.
CHECKS = {
    "function": "static_assert(requires {{ static_cast<std::add_pointer_t<{detail}>>(&{name}); }});",
    "method": "static_assert(requires {{ static_cast<std::type_identity_t<{detail}> {owner}::*>(&{name}); }});",
    "constructor": "static_assert(std::is_abstract_v<{name}> || std::is_constructible_v<{name}{comma}{detail}>);",
    "field": "static_assert(std::is_same_v<decltype({name}), {detail}>);",
    "variable": "static_assert(std::is_same_v<decltype({name}), {detail}>);",
    "alias": "static_assert(std::is_same_v<{name}, {detail}>);",
    "base": "static_assert(std::is_convertible_v<{name}*, {detail}*>);",
}
CHECKS["virtual"] = CHECKS["method"]


@dataclass
class Row:
    namespace: str
    kind: str
    name: str
    detail: str

    @property
    def owner(self):
        return self.name.partition("operator ")[0].rpartition("::")[0]

    @property
    def member(self):
        return self.name.removeprefix(f"{self.owner}::")


@dataclass
class Header:
    includes: list[str]
    rows: list[Row] = field(default_factory=list)


def read_record():
    headers = {}
    for line in (Path(__file__).parent / "release/declarations.tsv").read_text().splitlines():
        kind, name, detail = [*line.split("\t"), ""][:3]
        if kind == "header":
            header = headers[name] = Header(detail.split())
        elif kind == "namespace":
            namespace = name
        else:
            header.rows.append(Row(namespace, kind, name, detail))
    return headers


def check_default_arguments(row, unique):
    """A call with the required arguments alone must compile. The parentheses keep ATen's namesakes out."""
    callee = f"std::declval<{row.owner}&>().{row.member}" if row.kind == "method_call" else f"({row.name})"
    yield f"template <class... A> auto call_{unique}(void (*)(A...)) -> decltype({callee}(std::declval<A>()...));"
    yield f"using Result{unique} = decltype(call_{unique}(std::add_pointer_t<void({row.detail})>()));"


def check_order_of_members(row, rows, unique):
    """Programs initialise an aggregate by position, so a new member may only go at the end."""
    bases = [each.detail for each in rows if each.kind == "base" and each.name == row.name]
    fields = [each for each in rows if each.kind == "field" and each.owner == row.name]
    members = " ".join(f"decltype({each.name}) {each.member};" for each in fields)
    yield f"struct Layout{unique} {':' if bases else ''} {', '.join(bases)} {{ {members} }};"
    for each in fields:
        yield f"static_assert(offsetof({row.name}, {each.member}) == offsetof(Layout{unique}, {each.member}));"
    if not any(each.detail.endswith("]") for each in fields):
        # Unlike std::declval(), a function's result also initialises a member that cannot be moved.
        values = ", ".join(
            f"std::add_pointer_t<std::type_identity_t<{kind}>()>()()"
            for kind in bases + [each.detail for each in fields]
        )
        yield f"using Positional{unique} = decltype({row.name}{{{values}}});"


def check_overrides(row, rows, unique):
    """A subclass that overrides the released virtual functions must not be left with a new pure one."""
    virtuals = [each for each in rows if each.kind == "virtual" and each.owner == row.name]
    if virtuals:
        overrides = " ".join(f"std::type_identity_t<{each.detail}> {each.member} override;" for each in virtuals)
        yield f"struct Subclass{unique} : {row.name} {{ {overrides} }};"
        if not any(each.kind == "base" and each.name == row.name for each in rows):
            yield f"static_assert(!std::is_abstract_v<Subclass{unique}>);"


def check_class(row, rows, unique):
    if not row.owner and row.name not in ALIASED:
        yield f"struct {row.name};"
    yield from (f"static_assert(std::is_{trait}_v<{row.name}>);" for trait in row.detail.split())
    if "aggregate" in row.detail:
        yield from check_order_of_members(row, rows, unique)
    if row.kind == "class":
        yield f"static_assert(!std::is_final_v<{row.name}>);"
        yield from check_overrides(row, rows, unique)


def check_row(row, rows, unique):
    if row.kind in ("class", "final"):
        yield from check_class(row, rows, unique)
    elif row.kind in ("call", "method_call"):
        yield from check_default_arguments(row, unique)
    elif row.kind == "enum":
        for name, value in (pair.split("=") for pair in row.detail.split()):
            yield f"static_assert(static_cast<long long>({row.name}::{name}) == {value});"
    elif row.kind == "template" and row.owner:
        yield f"struct Uses{unique} : {row.owner} {{ using {row.name}; }};"
    elif row.kind == "template":
        yield f"namespace uses_{unique} {{ using ::{row.namespace}::{row.name}; }}"
    else:
        yield CHECKS[row.kind].format(name=row.name, owner=row.owner, detail=row.detail, comma=row.detail and ", ")


def source_for(path, header):
    """A source file that includes this header and no other of Lockstep's."""
    lines = [f'#include "{path}"']
    for unique, row in enumerate(header.rows):
        lines += (f"namespace {row.namespace} {{ {check} }}" for check in check_row(row, header.rows, unique))
    return "\n".join(lines) + "\n"
