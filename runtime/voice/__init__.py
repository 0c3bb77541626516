"""The voice loop, which needs the extra [voice]. Only its command imports it."""
