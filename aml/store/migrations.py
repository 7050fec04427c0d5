"""Migrate a store from an earlier format to the current one.

A migration uses only SQL rows and JSON, so that it stays correct when the classes change. The
caller runs all required migrations in one transaction.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from aml.store.blobs import parse_json, unpack_arrays

ExecuteSql = Callable[..., list[Any]]  # (statement, *parameters) -> rows

# The checksum of the Fe-Co-Ni library's compositions array.
_FE_CO_NI_SHA256 = "bfecfeb3cd220333e95e8d948d16ccf3bb8b3d3dfb6efefc7aa8ff01eed8306d"


def _create_angles_table(execute: ExecuteSql) -> None:
    execute(
        "CREATE TABLE angles"
        " (id INTEGER PRIMARY KEY, map TEXT NOT NULL, state INTEGER NOT NULL, arrays BLOB NOT NULL)"
    )


def _migrate_format_1(execute: ExecuteSql) -> None:
    _create_angles_table(execute)
    facts = {
        name: (parse_json(value), blob) for name, value, blob in execute("SELECT * FROM facts")
    }
    if "settings" not in facts:  # the ledger of `fidelity_matrix`, with no campaign
        return
    notes = facts["notes"][0]
    _set_fact(execute, "plan", notes.get("plan", {}))
    _set_fact(
        execute,
        "notes",
        {
            "title": notes.get("title", "Phase map"),
            "source": notes.get("source"),
            "fingerprint": notes.get("fingerprint"),
            "is_simulated": bool(notes.get("caveat")),
        },
    )
    if "axis" not in facts:
        _add_axis_event(execute, facts["preparation"][0] if "preparation" in facts else None)
    if "preparation" in facts and facts["settings"][0]["backend"].startswith("ionq:"):
        # New scans must use the same encoding as the stored cloud entries.
        encoding = {"least_blur": 0.012}
        _set_fact(execute, "preparation", facts["preparation"][0] | {"encoding": encoding})
    else:  # local entries are free, and are recomputed at the current resolution
        execute("DELETE FROM entries")
        execute("DELETE FROM facts WHERE name = 'preparation'")
    # Format 1 swapped the names of the Fe-Co-Ni library's first two columns.
    sites, arrays = facts["sites"]
    digest = hashlib.sha256(unpack_arrays(arrays)["compositions"].tobytes()).hexdigest()
    if digest == _FE_CO_NI_SHA256 and sites["elements"] == ["Fe", "Co", "Ni"]:
        _set_fact(execute, "sites", sites | {"elements": ["Co", "Fe", "Ni"]})


def _add_axis_event(execute: ExecuteSql, preparation: dict[str, Any] | None) -> None:
    """Format 1 used the preparation's reference scan, or else the first site's newest scan."""
    undone_ids = {
        parse_json(row[0])["event"]
        for row in execute("SELECT detail FROM events WHERE kind = 'undo'")
    }
    scan_rows = execute("SELECT id, site FROM events WHERE kind = 'tell' ORDER BY id")
    scans = [(event_id, site) for event_id, site in scan_rows if event_id not in undone_ids]
    if preparation or scans:
        reference_id = (
            preparation["reference"]
            if preparation
            else max(n for n, site in scans if site == scans[0][1])
        )
        execute(
            "INSERT INTO events SELECT (SELECT max(id) + 1 FROM events), 'axis', NULL,"
            " json_remove(detail, '$.flag', '$.source', '$.level'), time, arrays"
            " FROM events WHERE id = ?",
            reference_id,
        )


def _set_fact(execute: ExecuteSql, name: str, value: Any) -> None:
    """Set a fact's value without changing its arrays."""
    execute(
        "INSERT INTO facts (name, value) VALUES (?, ?)"
        " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        name,
        json.dumps(value),
    )


# Keyed by source version. Each migration produces the next version.
MIGRATIONS: dict[int, Callable[[ExecuteSql], None]] = {1: _migrate_format_1}
FORMAT_VERSION = max(MIGRATIONS) + 1
