"""The journal: every event with its pictures, in SQLite on the device."""
