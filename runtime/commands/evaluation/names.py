"""Which class of the model a name means: that of a test folder, or of an older model's class."""

from __future__ import annotations

from collections.abc import Sequence

from ....toolkit.model.classes import ClassEntry, current_name


class ClassNames:
    """Follows the classes of `old` to `new` by identity, or else by any name they have had."""

    def __init__(self, new: Sequence[ClassEntry], old: Sequence[ClassEntry]) -> None:
        self._new = new
        self._old = old
        self.taught = {entry.name for entry in new}
        by_uid = {uid: entry.name for entry in new for uid in entry.uids}
        self.renames = {
            entry.name: by_uid[uid] for entry in old for uid in sorted(entry.uids & by_uid.keys())
        }
        unclaimed = self.taught - set(self.renames.values())
        for entry in old:
            names = (current_name(new, name) for name in (entry.name, *entry.former_names))
            if same := next((name for name in names if name in unclaimed), None):
                self.renames.setdefault(entry.name, same)
        self.added = sorted(self.taught - set(self.renames.values()))
        self.removed = sorted(entry.name for entry in old if entry.name not in self.renames)

    def resolve(self, name: str) -> str:
        """Return what the new model calls the class, or else what the old one does, or `name`."""
        if (present := current_name(self._new, name)) in self.taught:
            return present
        earlier = current_name(self._old, name)
        return self.renames.get(earlier, earlier)
