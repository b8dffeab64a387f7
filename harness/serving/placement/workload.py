"""The expected work of the episodes that run together, host by host."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from harness.experiment.traffic import Stream, Traffic


@dataclass(frozen=True)
class Workload:
    """`turns` counts the prompts to targets, and `reply_tokens` is the mean length of their replies.

    Each of the `chains` is the traffic of a long episode, by host.
    """

    episodes: int
    turns: float
    reply_tokens: float
    traffic: dict[str, Traffic]
    chains: list[dict[str, Traffic]]

    @classmethod
    def of(cls, cells: Sequence[Sequence[Stream]], episodes: float) -> "Workload":
        """Each cell is given as its streams."""
        traffic: dict[str, Traffic] = {}
        computed = distinct(stream for streams in cells for stream in streams)
        for stream in computed:
            traffic[stream.host] = traffic.get(stream.host, Traffic()) + stream.traffic
        longest: dict[frozenset[str], dict[str, Traffic]] = {}
        for chain in map(chain_of, cells):
            rival = longest.get(frozenset(chain), chain)
            longest[frozenset(chain)] = max(rival, chain, key=lambda each: sum(t.written for t in each.values()))
        to_targets = sum((stream.traffic for stream in computed if stream.role == "target"), Traffic())
        turns = to_targets.calls or episodes or 1
        return cls(max(1, round(episodes)), turns, to_targets.written / turns, traffic, list(longest.values()))


def distinct(streams: Iterable[Stream]) -> Collection[Stream]:
    """The streams that are really computed. Of those that share their calls, only the longest counts."""
    longest: dict[Hashable, Stream] = {}
    for stream in streams:
        if stream.traffic.calls > longest.setdefault(stream.key, stream).traffic.calls:
            longest[stream.key] = stream
    return longest.values()


def chain_of(streams: Iterable[Stream]) -> dict[str, Traffic]:
    """The traffic of a cell's longest episode, by host."""
    by_group: dict[int, dict[str, Traffic]] = {}
    for stream in streams:
        chain = by_group.setdefault(stream.group, {})
        chain[stream.host] = chain.get(stream.host, Traffic()) + stream.longest
    return max(by_group.values(), key=lambda chain: sum(each.tokens for each in chain.values()), default={})
