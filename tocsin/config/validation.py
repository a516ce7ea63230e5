"""Describes syntax and schema errors in a TOML file, and suggests corrections."""

import re
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches

from msgspec import inspect

_SYNTAX_HINTS = {
    "[“”‘’]": "Use straight quotes",
    "\xa0": "Replace the no-break space in this line with a plain space",
    r'"[^"]*\\': "Put a path with backslashes in single quotes",
    r"=\s*(True|False)\b": "Write true and false in lower case",
    r"=\s*[^\W\d]": "Put text in quotes",
}


def parse_toml(text: str) -> dict[str, object]:
    """Parse `text`. Raises ValueError, which omits the invalid line: it may contain a secret."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("the values are nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        position = re.search(r"\(at line (\d+),", str(error))
        line = text.split("\n")[int(position[1]) - 1][:1000] if position else ""
        hints = [hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line)]
        has_hint = hints and str(error).startswith(("Invalid", "Expected", "Unescaped"))
        raise ValueError(f"{error}. {hints[0]}." if has_hint else f"{error}.") from None


def find_schema_errors(document: object, schema: type) -> Iterator[str]:
    """Yield a message for each key or value in `document` that `schema` does not allow."""
    kind = inspect.type_info(schema)
    return _find_errors(document, kind, "", list(_iter_key_paths(kind)))


def _find_errors(value: object, kind: inspect.Type, prefix: str, paths: list[str]) -> Iterator[str]:
    if isinstance(kind, inspect.UnionType):
        for option in kind.types:
            yield from _find_errors(value, option, prefix, paths)
    elif isinstance(kind, inspect.LiteralType) and value not in kind.values:
        choices = ", ".join(f'"{choice}"' for choice in kind.values)
        yield f"{prefix[:-1]} is one of {choices}, not {value!r}."
    elif isinstance(value, str) and isinstance(kind, inspect.StrType) and "\0" in value:
        yield f"{prefix[:-1]} contains a NUL character."
    elif isinstance(value, dict) and isinstance(kind, inspect.CollectionType):
        yield f"{prefix[:-1]} is an array of tables. Write [[{prefix[:-1]}]] above each."
    elif isinstance(value, str) and isinstance(kind, inspect.CollectionType):
        yield f"{prefix[:-1]} is a list. Put its value in [brackets]."
    elif isinstance(value, list) and isinstance(kind, inspect.CollectionType):
        for item in value:
            yield from _find_errors(item, kind.item_type, prefix, paths)
    elif isinstance(value, dict) and isinstance(kind, inspect.DictType):
        expects_strings = isinstance(kind.value_type, inspect.StrType)
        if expects_strings and not all(isinstance(item, str) for item in value.values()):
            yield f'under [{prefix[:-1]}], put each key and value in quotes: "a.b" = "4".'
    elif isinstance(value, dict) and isinstance(kind, inspect.StructType):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in fields:
                yield from _find_errors(item, fields[key], f"{prefix}{key}.", paths)
            else:
                yield f'unknown key "{prefix}{key}". {_suggest_key(key, [*fields], prefix, paths)}'


def _suggest_key(key: str, valid_keys: list[str], prefix: str, paths: list[str]) -> str:
    tables = [path.rpartition(".")[0] for path in paths if path.rpartition(".")[2] == key]
    # An exact match in another section is a better suggestion than a weak match in this one.
    cutoff = 0.8 if len(tables) == 1 else 0.6
    if matches := get_close_matches(key.lower()[:100], valid_keys, 1, cutoff):
        return f'Did you mean "{prefix}{matches[0]}"?'
    if len(tables) == 1:
        return f"It belongs {f'under [{tables[0]}]' if tables[0] else 'above the first section'}."
    return f"The keys here are {', '.join(valid_keys)}."


def _iter_key_paths(kind: inspect.Type, prefix: str = "") -> Iterator[str]:
    if isinstance(kind, inspect.UnionType):
        for option in kind.types:
            yield from _iter_key_paths(option, prefix)
    elif isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield prefix + field.encode_name
            yield from _iter_key_paths(field.type, f"{prefix}{field.encode_name}.")
