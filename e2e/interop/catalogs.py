"""Saved `tools/list` results: `make interop CATALOGS=FOLDER` adds yours."""

import json
import os
from pathlib import Path

from tests.support.builders import tool

FILES = sorted(Path(os.environ["CATALOGS"]).glob("*.json")) if os.getenv("CATALOGS") else []
assert FILES or not os.getenv("CATALOGS"), "CATALOGS names a folder with no .json files."
CATALOGS = {"generated": [tool(f"t{n}", description="x" * 3000) for n in range(120)]} | {
    file.stem: json.loads(file.read_bytes())["tools"] for file in FILES
}


def is_withheld(listed):
    """It is for a person's click in the server's own interface, or it runs only as a task."""
    readers = listed.get("_meta", {}).get("ui", {}).get("visibility", ["model"])
    return "model" not in readers or listed.get("execution", {}).get("taskSupport") == "required"
