"""Which place of the cache holds which position. It knows nothing of tensors."""

from collections import OrderedDict

PLACE_BITS = 21
"""A pool has at most 2**21 places, which keeps its books within some hundreds of MB."""
NOWHERE = 0
"""No position has this place. It stands for the one before a sequence's first."""


class Pool:
    """A place holds one position's keys and values, and is known by its token and by the place before it.

    So the remembered places form a tree, in which sequences with a common prefix share that prefix's places.
    A place that no running sequence uses stays until its room is needed.
    """

    def __init__(self) -> None:
        self._free: list[int] = []
        self._users = [0]
        self._names: list[int | None] = [None]
        self._named: dict[int, int] = {}
        # Least recently used first. A sequence lets go of its last place first, so the oldest is always a leaf.
        self._idle: OrderedDict[int, None] = OrderedDict()

    @property
    def size(self) -> int:
        return len(self._users) - 1

    @property
    def free(self) -> int:
        return len(self._free)

    @property
    def in_use(self) -> int:
        return self.size - self.free - len(self._idle)

    def grow_to(self, size: int) -> None:
        added = size - self.size
        self._free += range(size, self.size, -1)
        self._users += [0] * added
        self._names += [None] * added

    def lookup(self, keys: list[int]) -> list[int]:
        """The places of the longest remembered prefix of `keys`."""
        places, place, named = [], NOWHERE, self._named
        for key in keys:
            if not (place := named.get(key << PLACE_BITS | place, NOWHERE)):
                break
            places.append(place)
        return places

    def count_idle(self, places: list[int]) -> int:
        return sum(place in self._idle for place in places)

    def hold(self, places: list[int]) -> None:
        for place in places:
            self._users[place] += 1
            self._idle.pop(place, None)

    def take(self) -> int:
        """A place to write to. If none is free, the least recently used one is forgotten."""
        if self._free:
            place = self._free.pop()
        else:
            place, _ = self._idle.popitem(last=False)
            name, self._names[place] = self._names[place], None
            assert name is not None
            del self._named[name]
        self._users[place] = 1
        return place

    def remember(self, keys: list[int], places: list[int], before: int) -> list[int]:
        """Name the held `places`, which follow the place `before`, and return the places to use from now on.

        Where another sequence has computed the same position meanwhile, its place is used and ours is freed.
        """
        kept = []
        for key, place in zip(keys, places, strict=True):
            name = key << PLACE_BITS | before
            before = self._named.setdefault(name, place)
            if before == place:
                self._names[place] = name
            else:
                self.hold([before])
                self.release([place])
            kept.append(before)
        return kept

    def release(self, places: list[int]) -> None:
        for place in reversed(places):
            self._users[place] -= 1
            if self._users[place]:
                continue
            if self._names[place] is None:
                self._free.append(place)
            else:
                self._idle[place] = None
