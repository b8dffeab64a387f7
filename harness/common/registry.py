"""Named components: built in, registered by a program, or supplied by another package."""

from collections.abc import Mapping
from importlib import metadata
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from harness.common.errors import InputError, unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """Looks a name up among those registered, then in the entry-point group `harness.<plural>`.

    An item that is slow to import can be given as `module:name`, and is then imported when it is first used.
    """

    def __init__(self, noun: str, built_in: Mapping[str, T | str], plural: str | None = None) -> None:
        self.metavar = "|".join(built_in)  # for help, without plug-ins: finding them would slow every command
        self._group = f"harness.{plural or noun + 's'}"
        self._noun = noun
        self._items = dict(built_in)

    def register(self, name: str, item: T | str) -> None:
        if self._items.setdefault(name, item) is not item:
            raise ValueError(f"the {self._noun} {name!r} is already registered")

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._items, *sorted(self._offered().names)]))

    def has(self, name: str) -> bool:
        """Looking for plug-ins is slow, so it is done only for a name that is not known yet."""
        return name in self._items or name in self._offered().names

    def _offered(self) -> metadata.EntryPoints:
        return metadata.entry_points(group=self._group)

    def get(self, name: str) -> T:
        if name in self._items:
            item = self._items[name]
            return cast(T, resolve_name(item)) if isinstance(item, str) else item
        offered = self._offered()
        if name not in offered.names:
            raise InputError(unknown(self._noun, name, self.names()))
        try:
            loaded = offered[name].load()
        except Exception as error:
            raise InputError(f"cannot load the {self._noun} {name!r} from {offered[name].value}: {error!r}") from None
        if not isinstance(loaded, str):  # once stored, a string would be taken for `module:name`
            self._items[name] = loaded
        return cast(T, loaded)
