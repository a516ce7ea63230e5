"""The table definitions and their Arrow schemas, parsed from the HiveQL in `hive_sql/`."""

import re
from dataclasses import dataclass, field
from importlib import resources

import pyarrow as pa

from tocsin.posts.schema import TIMESTAMP_TYPE

ARROW_TYPES = {
    "STRING": pa.string(),
    "BOOLEAN": pa.bool_(),
    "BIGINT": pa.int64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "TIMESTAMP": TIMESTAMP_TYPE,
}


@dataclass(frozen=True)
class TableDefinition:
    """A directory of Parquet files, partitioned by the UTC day of `time_column`."""

    name: str  # of the directory, and of the table or view that users query
    external_name: str = field(compare=False)  # the Hive table over the files, often behind a view
    schema: pa.Schema = field(compare=False)
    time_column: str = field(compare=False)
    revision_key: list[str] = field(compare=False)  # a revision replaces rows with equal values
    hiveql: str = field(compare=False)


def render_hiveql_statements(script: str, warehouse: str) -> list[str]:
    """Return the statements of `script`, with the URI `warehouse` substituted."""
    quoted = warehouse.replace("\\", "\\\\").replace("'", "\\'")
    statements = filter(str.strip, re.sub(r"(?m)^--.*", "", script).split(";\n"))
    return [statement.replace("${hivevar:warehouse}", quoted) for statement in statements]


def _load_definition(name: str) -> TableDefinition:
    hiveql = resources.files("tocsin.hive_sql").joinpath(f"{name}.sql").read_text("utf-8")
    columns = re.findall(r"^  `?(\w+)`? (\S+) COMMENT ", hiveql, re.MULTILINE)
    properties = dict(re.findall(r"'tocsin\.(\w+)' = '(.*?)'", hiveql))
    return TableDefinition(
        name=name,
        external_name=re.findall(r"EXTERNAL TABLE IF NOT EXISTS (\w+)", hiveql)[0],
        schema=pa.schema((name, _hive_type_to_arrow(type_name)) for name, type_name in columns),
        time_column=properties["time"],
        revision_key=re.findall(r"\w+", properties.get("revised", "")),
        hiveql=hiveql,
    )


def _hive_type_to_arrow(type_name: str) -> pa.DataType:
    if type_name.startswith("ARRAY<"):
        return pa.list_(_hive_type_to_arrow(type_name[len("ARRAY<") : -1]))
    if type_name.startswith("STRUCT<"):
        fields = re.findall(r"(\w+):(\w+)", type_name)
        return pa.struct([(name, ARROW_TYPES[field_type]) for name, field_type in fields])
    return ARROW_TYPES[type_name]


# In an order in which Hive can declare them: the view of posts needs the deletions.
_NAMES = "deletions posts rejects heartbeats counts scores events labels reports stories notes"
TABLES = {name: _load_definition(name) for name in _NAMES.split()}
DELETIONS, POSTS, REJECTS, HEARTBEATS, COUNTS, SCORES, EVENTS, LABELS, REPORTS, STORIES, NOTES = (
    TABLES.values()
)
