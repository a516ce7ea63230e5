"""The SQL that creates the exported tables and merges the staged rows, in each dialect."""

from dataclasses import dataclass

import pyarrow as pa

from tocsin.export.tables import WITHDRAWN_COLUMN, ExportTable
from tocsin.posts.schema import TIMESTAMP_TYPE

_NUMERIC_TYPES = {
    pa.int64(): ("BIGINT", "{}"),
    pa.float64(): ("DOUBLE PRECISION", "{}"),
    pa.bool_(): ("BOOLEAN", "{} <> 0"),
}
_POSTGRESQL_TYPES = _NUMERIC_TYPES | {
    pa.string(): ("TEXT", "convert_from(decode({}, 'hex'), 'UTF8')"),
    TIMESTAMP_TYPE: ("TIMESTAMPTZ", "TIMESTAMPTZ 'epoch' + {}::BIGINT * INTERVAL '1 microsecond'"),
}
_MYSQL_TYPES = _NUMERIC_TYPES | {
    pa.string(): ("TEXT", "CONVERT(UNHEX({}) USING utf8mb4) COLLATE utf8mb4_bin"),
    TIMESTAMP_TYPE: ("DATETIME(6)", "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {} MICROSECOND"),
}


@dataclass(frozen=True)
class SqlDialect:
    """The settings and SQL fragments that differ between the databases."""

    driver_class: str
    connection_properties: dict[str, str]
    identifier_quote: str
    key_type: str  # the type of `id`
    table_options: str
    column_types: dict[pa.DataType, tuple[str, str]]  # the SQL type, and the decoding expression
    upsert_clause: str
    inserted_value_template: str

    def build_create_statements(self, table: ExportTable) -> list[str]:
        """Return the statements that create `table` if it is missing, and reset its staging."""
        _, *fields = table.schema
        columns = [f"{self._quote_name(f.name)} {self.column_types[f.type][0]}" for f in fields]
        staged = ", ".join(f"{f.name} {self.column_types[f.type][0]}" for f in table.staging_schema)
        return [
            f"CREATE TABLE IF NOT EXISTS {table.name} "
            f"(id {self.key_type} PRIMARY KEY, {', '.join(columns)}){self.table_options}",
            f"DROP TABLE IF EXISTS {table.staging_name}",
            f"CREATE TABLE {table.staging_name} ({staged})",
        ]

    def build_merge_statements(self, table: ExportTable) -> list[str]:
        """Return the idempotent statements that upsert and delete rows of `table`."""
        names = list(map(self._quote_name, table.schema.names))
        values = {
            field.name: self.column_types[field.type][1].format(f"s.{staged_name}")
            for field, staged_name in zip(table.schema, table.staging_schema.names, strict=False)
        }
        updates = [f"{name} = {self.inserted_value_template.format(name)}" for name in names[1:]]
        return [
            # A task that the engine retried has staged its rows twice.
            f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(values.values())} "
            f"FROM (SELECT DISTINCT * FROM {table.staging_name} WHERE {WITHDRAWN_COLUMN} = 0) s "
            f"WHERE true {self.upsert_clause} {', '.join(updates)}",
            # Delete the rows that the newest revision did not rewrite.
            f"DELETE FROM {table.name} WHERE id IN (SELECT id FROM (SELECT DISTINCT t.id "
            f"FROM {table.name} t JOIN {table.staging_name} s "
            f"ON t.{self._quote_name(table.revision_key)} = {values[table.revision_key]} "
            f"AND t.revision <> {values['revision']}) outdated)",
        ]

    def _quote_name(self, name: str) -> str:
        return f"{self.identifier_quote}{name}{self.identifier_quote}"


DIALECTS = {
    "postgresql": SqlDialect(
        driver_class="org.postgresql.Driver",
        connection_properties={},
        identifier_quote='"',
        key_type="TEXT",
        table_options="",
        column_types=_POSTGRESQL_TYPES,
        upsert_clause="ON CONFLICT (id) DO UPDATE SET",
        inserted_value_template="EXCLUDED.{}",
    ),
    "mysql": SqlDialect(
        driver_class="com.mysql.cj.jdbc.Driver",
        connection_properties={"allowMultiQueries": "true", "rewriteBatchedStatements": "true"},
        identifier_quote="`",
        key_type="VARCHAR(191)",
        table_options=" CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
        column_types=_MYSQL_TYPES,
        upsert_clause="ON DUPLICATE KEY UPDATE",
        inserted_value_template="VALUES({})",
    ),
}
