"""The memory that decoded media may hold in one process."""

import threading
from typing import Any, Final

DEFAULT_BUDGET: Final = 512 << 20


class Budget:
    """Caches decoded media within a limit. What does not fit is decoded again when wanted."""

    def __init__(self) -> None:
        self.used = 0
        self._held: dict[object, tuple[Any, int]] = {}
        self._lock = threading.RLock()

    def get(self, owner: object) -> Any:
        """Return what is kept for `owner`, or `None`."""
        return self._held.get(owner, (None, 0))[0]

    def make_room(self, size: int, limit: int) -> bool:
        """Evict values until `size` more bytes fit. Returns false if they never could."""
        if size > limit:
            return False
        # Ops pass over a batch in order, so dropping the oldest would drop what is wanted next.
        with self._lock:
            while self.used + size > limit:
                self.drop(next(reversed(self._held)))
        return True

    def put(self, owner: object, value: Any, size: int, limit: int) -> None:
        """Keep a value of `size` bytes for `owner`, if it can fit within `limit`."""
        with self._lock:
            self.drop(owner)
            if self.make_room(size, limit):
                self._held[owner] = value, size
                self.used += size

    def drop(self, owner: object) -> None:
        """Forget what is kept for `owner`."""
        if owner in self._held:
            with self._lock:
                self.used -= self._held.pop(owner, (None, 0))[1]


DECODE_CACHE: Final = Budget()
"""This process's cache of decoded media, whose limit is the parameter `media_memory`."""
