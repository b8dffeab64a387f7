"""Keys and values of earlier sequences, in a radix tree: a shared prefix is stored once."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from harness.models.backends.chat.batching.sequence import common_prefix

Span = list[torch.Tensor]
"""The cache of consecutive positions: for each layer, a tensor of shape (2, heads, positions, head size)."""


@dataclass(eq=False)
class _Node:
    keys: list[int]
    span: Span
    parent: "_Node | None" = None
    children: dict[int, "_Node"] = field(default_factory=dict)


class PrefixCache:
    def __init__(self) -> None:
        self.positions = 0
        self._root = _Node([], [])
        # Least recently used first. A node is touched after its descendants, so the first is always a leaf.
        self._by_age: OrderedDict[_Node, None] = OrderedDict()

    def length_of(self, keys: list[int]) -> int:
        return sum(shared for _, shared in self._walk(keys))

    def lookup(self, keys: list[int]) -> list[Span]:
        """The spans that cover the longest cached prefix of `keys`, in order."""
        path = list(self._walk(keys))
        if path:
            self._touch(path[-1][0])
        return [[layer[:, :, :shared] for layer in node.span] for node, shared in path]

    def insert(self, keys: list[int], span: Span) -> None:
        """Store a copy of the positions of `span` that are new. `keys` has one entry for each of its positions."""
        node, cached = self._root, 0
        for child, shared in list(self._walk(keys)):
            cached += shared
            node = self._split(child, shared) if shared < len(child.keys) and cached < len(keys) else child
        try:
            if cached < len(keys):
                leaf = _Node(keys[cached:], [layer[:, :, cached:].clone() for layer in span], node)
                node.children[keys[cached]] = leaf
                self.positions += len(leaf.keys)
                node = leaf
        finally:  # even if the copy ran out of memory, a node made by the split must be listed
            self._touch(node)

    def shrink_to(self, positions: int) -> None:
        while self.positions > max(positions, 0):
            leaf, _ = self._by_age.popitem(last=False)
            assert leaf.parent is not None and not leaf.children
            del leaf.parent.children[leaf.keys[0]]
            self.positions -= len(leaf.keys)

    def _walk(self, keys: list[int]) -> Iterator[tuple[_Node, int]]:
        node, start = self._root, 0
        while start < len(keys) and (child := node.children.get(keys[start])):
            shared = common_prefix(child.keys, keys[start : start + len(child.keys)])
            yield child, shared
            if shared < len(child.keys):
                return
            node, start = child, start + shared

    def _split(self, node: _Node, at: int) -> _Node:
        # Copies and not views, so that evicting the tail frees its memory.
        head_span = [layer[:, :, :at].clone() for layer in node.span]
        tail_span = [layer[:, :, at:].clone() for layer in node.span]
        head = _Node(node.keys[:at], head_span, node.parent, {node.keys[at]: node})
        assert node.parent is not None
        node.parent.children[head.keys[0]] = head
        node.keys, node.span, node.parent = node.keys[at:], tail_span, head
        return head

    def _touch(self, node: _Node) -> None:
        while node.parent is not None:
            self._by_age[node] = None
            self._by_age.move_to_end(node)
            node = node.parent
