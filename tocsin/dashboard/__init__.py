"""The analyst's dashboard: a JSON API over a warehouse, and the web page that uses it."""

from typing import Any

JsonObject = dict[str, Any]
