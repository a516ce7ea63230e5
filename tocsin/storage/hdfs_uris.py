"""Parses `hdfs://` URIs, and resolves their NameNodes and the local directory of an HDFS home."""

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import quote, unquote

from tocsin.errors import UsageError

HDFS_SCHEME = "hdfs://"
# Format: "NAME=URL,URL NAME=URL". It overrides hdfs-site.xml, which executors may not have.
NAME_NODES_ENV_VAR = "TOCSIN_WEBHDFS"
_LOCAL_PREFIX = quote(HDFS_SCHEME, safe="")


def is_hdfs_uri(name: object) -> bool:
    """Return whether `name` is an `hdfs://` URI."""
    return isinstance(name, str) and name.startswith(HDFS_SCHEME)


def to_absolute_path(name: str | Path) -> str:
    """Return `name` as an absolute path, or unchanged if it is an `hdfs://` URI."""
    return str(name if is_hdfs_uri(name) else Path(name).absolute())


def split_hdfs_uri(uri: str) -> tuple[str, str]:
    """Return the authority and path of `uri`. Raises UsageError if no NameNode can be inferred."""
    authority, _, path = uri.removeprefix(HDFS_SCHEME).partition("/")
    if not authority:
        default = read_hadoop_site_properties().get("fs.defaultFS", "")
        if not is_hdfs_uri(default):
            raise UsageError(f"{uri}: name the NameNode, as in hdfs://HOST:8020/{path}.")
        authority = default.removeprefix(HDFS_SCHEME).rstrip("/")
    return authority, posixpath.normpath(f"/{path.lstrip('/')}")


def get_local_home_directory(home: str | Path) -> Path:
    """Return `home`, or its local state directory if on HDFS. Raises UsageError for other URIs."""
    if is_hdfs_uri(home):
        from platformdirs import user_state_path

        uri = HDFS_SCHEME + "".join(split_hdfs_uri(str(home)))
        return user_state_path("tocsin") / quote(uri, safe="")
    if scheme := re.match(r"(\w{2,}):/", str(home)):
        raise UsageError(f"{home}: a home is a directory or an hdfs:// URI, not {scheme[0]}.")
    return Path(home)


def get_hdfs_home_uri(home: str | Path) -> str | None:
    """Return the URI of `home` (a URI or its local state directory), or None for a local home."""
    name = get_local_home_directory(home).name
    return unquote(name) if name.startswith(_LOCAL_PREFIX) else None


def read_hadoop_site_properties() -> dict[str, str]:
    """Parse core-site.xml and hdfs-site.xml in $HADOOP_CONF_DIR. Raises UsageError for bad XML."""
    from xml.etree import ElementTree

    directory = os.environ.get("HADOOP_CONF_DIR")
    properties = {}
    paths = [Path(directory, f"{name}-site.xml") for name in ("core", "hdfs") if directory]
    for path in filter(Path.is_file, paths):
        try:
            for node in ElementTree.parse(path).iter("property"):
                properties[node.findtext("name", "").strip()] = node.findtext("value", "").strip()
        except ElementTree.ParseError as error:
            raise UsageError(f"{path}: {error}.") from error
    return properties


def resolve_name_node_urls(authority: str) -> list[str]:
    """Return the WebHDFS URL of each NameNode of `authority`, a name service or HOST:PORT."""
    for entry in os.environ.get(NAME_NODES_ENV_VAR, "").split():
        if entry.startswith(f"{authority}="):
            return entry.partition("=")[2].split(",")
    site = read_hadoop_site_properties()
    uses_https = site.get("dfs.http.policy") == "HTTPS_ONLY"
    scheme, port = ("https", "9871") if uses_https else ("http", "9870")
    key = f"dfs.namenode.{scheme}-address"
    if nodes := site.get(f"dfs.ha.namenodes.{authority}"):
        addresses = [site.get(f"{key}.{authority}.{name.strip()}") for name in nodes.split(",")]
        return [f"{scheme}://{address}" for address in addresses if address]
    if address := site.get(f"{key}.{authority}"):
        return [f"{scheme}://{address}"]
    port = site.get(key, port).split(":")[-1]  # The configured host is often 0.0.0.0.
    return [f"{scheme}://{authority.partition(':')[0]}:{port}"]


def format_name_nodes_env_value(authorities: set[str]) -> str:
    """Return the value of $TOCSIN_WEBHDFS that resolves `authorities` without hdfs-site.xml."""
    entries = (f"{name}={','.join(resolve_name_node_urls(name))}" for name in sorted(authorities))
    return " ".join(entries)
