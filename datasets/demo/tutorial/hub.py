"""The tutorial's tools, for a home hub. Apart from the contacts, they are empty: a real hub would act here."""

from datetime import datetime
from typing import Literal

_PHONES = {"ada": "555-0101", "bruno": "555-0102", "chen": "555-0103", "dana": "555-0104"}


def set_lights(room: Literal["kitchen", "bedroom", "hall", "study"], on: bool, brightness: int | None = None) -> None:
    """Turn a room's lights on or off.

    Args:
        room: The room.
        on: False turns them off.
        brightness: In percent, if it is said.
    """


def set_timer(minutes: int, label: str | None = None) -> None:
    """Start a countdown timer.

    Args:
        minutes: How long it runs.
        label: What it is for.
    """


def set_reminder(text: str, when: datetime) -> None:
    """Remind the user of something at a time of day.

    Args:
        text: What to remind them of.
        when: The day and the time.
    """


def add_to_shopping_list(items: list[str]) -> None:
    """Put things on the shopping list."""


def find_contact(name: str) -> dict[str, str]:
    """Look up a contact by first name. Returns {name, phone}."""
    if name.lower() not in _PHONES:
        raise LookupError(f"there is no contact named {name}")
    return {"name": name, "phone": _PHONES[name.lower()]}


def send_message(phone: str, text: str) -> None:
    """Send a text message to a phone number."""
