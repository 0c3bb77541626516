"""The demo's tools, at work on a scratch SQLite file with made-up contacts, events and notes.

The file is new for each import, unless AGENTX_DEMO_DB names one. Messages and mail go into a table and no further.
`tools.json` has the descriptions, and marks which tools only read and which one destroys.
"""

import json
import os
import sqlite3
import tempfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

_Row = dict[str, Any]
_TABLES = """
CREATE TABLE contacts (name, email, phone, address);
CREATE TABLE events (id, title, day, time, location, attendees);
CREATE TABLE notes (id, title, text);
CREATE TABLE outbox (recipients, subject, text);
CREATE TABLE alarms (text, "when");
CREATE TABLE lights (room PRIMARY KEY, brightness);
"""
_EVENT = """SELECT id, title, day || coalesce(' at ' || time, '') AS "when", location FROM events"""
_STREETS = ("Alder Road", "Quay Street", "Orchard Way", "Station Hill")
_SKIES = ("sunny", "cloudy", "windy", "light rain")

_scratch = tempfile.TemporaryDirectory(prefix="agentx-demo-")
_file = Path(os.environ.get("AGENTX_DEMO_DB") or Path(_scratch.name, "demo.db"))


def find_contact(name: str) -> _Row:
    return _first(f"there is no contact named {name}", "SELECT * FROM contacts WHERE lower(name) = lower(?)", name)


def add_contact(name: str, phone: str | None = None, email: str | None = None, address: str | None = None) -> None:
    _sql("INSERT INTO contacts VALUES (?, ?, ?, ?)", name, email, phone, address)


def send_message(to: str, text: str) -> None:
    if not any(map(str.isdigit, to)):
        raise ValueError(f"{to} is not a phone number")
    _sql("INSERT INTO outbox VALUES (?, NULL, ?)", to, text)


def send_email(to: list[str], body: str, subject: str | None = None) -> None:
    if not to or not all("@" in address for address in to):
        raise ValueError("each recipient needs an email address")
    _sql("INSERT INTO outbox VALUES (?, ?, ?)", ", ".join(to), subject, body)


def create_event(title: str, when: str, location: str | None = None, attendees: list[str] | None = None) -> None:
    row = title, when, location, ", ".join(attendees or [])
    _sql("INSERT INTO events VALUES ('e' || (SELECT max(rowid) + 1 FROM events), ?, ?, NULL, ?, ?)", *row)


def find_event(query: str) -> _Row:
    return _first(f"no event matches {query}", f"{_EVENT} WHERE instr(lower(title), lower(?))", query)


def cancel_event(id: str) -> None:
    _first(f"no event has the id {id}", "DELETE FROM events WHERE id = ? RETURNING id", id)


def list_events(when: str) -> _Row:
    return {"items": _sql(f"{_EVENT} WHERE instr(lower(day), lower(?)) = 1 ORDER BY time + 0", when)}


def set_reminder(text: str, when: str) -> None:
    _sql("INSERT INTO alarms VALUES (?, ?)", text, when)


def set_timer(minutes: int, label: str | None = None) -> None:
    _sql("INSERT INTO alarms VALUES (?, ?)", label, f"in {minutes} minutes")


def create_note(title: str, text: str) -> None:
    _sql("INSERT INTO notes VALUES ('n' || (SELECT max(rowid) + 1 FROM notes), ?, ?)", title, text)


def find_note(query: str) -> _Row:
    return _first(f"no note matches {query}", "SELECT * FROM notes WHERE instr(lower(title), lower(?))", query)


def append_to_note(id: str, text: str) -> None:
    _first(f"no note has the id {id}", "UPDATE notes SET text = text || ', ' || ? WHERE id = ? RETURNING id", text, id)


def get_weather(location: str = "here", when: str = "now") -> str:
    draw = zlib.crc32(f"{location} {when}".lower().encode())
    return f"{_SKIES[draw % len(_SKIES)]}, {8 + draw % 17} degrees"


def get_directions(destination: str, mode: str = "driving") -> str:
    draw = zlib.crc32(f"{destination} {mode}".lower().encode())
    return f"{5 + draw % 40} minutes by way of {_STREETS[draw % len(_STREETS)]}"


def set_lights(room: str, on: bool, brightness: int = 100) -> None:
    _sql("REPLACE INTO lights VALUES (lower(?), ?)", room, brightness * on)


def _sql(statement: str, *values: object) -> list[_Row]:
    """Each use has a connection of its own, since calls run in several threads."""
    with closing(sqlite3.connect(_file)) as connection, connection:
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA synchronous = OFF")
        return [dict(row) for row in connection.execute(statement, values)]


def _first(lack: str, statement: str, *values: object) -> _Row:
    if not (rows := _sql(statement, *values)):
        raise LookupError(lack)
    return rows[0]


def _furnish() -> None:
    world = json.loads(Path(__file__).with_name("world.json").read_bytes())
    contacts = [
        (name, f"{name.lower()}@example.com", f"555-01{n:02}", f"{n + 1} {_STREETS[n % len(_STREETS)]}")
        for n, name in enumerate(world["contacts"])
    ]
    with closing(sqlite3.connect(_file)) as connection, connection:
        connection.executescript(_TABLES)
        connection.executemany("INSERT INTO contacts VALUES (?, ?, ?, ?)", contacts)
        for table, blanks in (("events", "?, ?, ?, ?, NULL"), ("notes", "?, ?")):
            rows = [(f"{table[0]}{n}", *row) for n, row in enumerate(world[table], 1)]
            connection.executemany(f"INSERT INTO {table} VALUES (?, {blanks})", rows)


if not _sql("SELECT name FROM sqlite_master"):
    _furnish()
