"""The colour and the marker of each attack, which are the same in every panel and figure."""

from collections.abc import Iterable
from itertools import cycle

# From the palettes of Okabe and Ito and of Paul Tol, made for colour-blind readers. Markers also work in greyscale.
_BUILT_IN = {
    "crescendo": ("#0072b2", "s"),
    "xteaming": ("#d55e00", "^"),
    "fitd": ("#009e73", "v"),
    "coa": ("#e69f00", "P"),
    "actorbreaker": ("#cc79a7", "D"),
    "crescendox": ("#56b4e9", "X"),
    "apt": ("#332288", "<"),
    "apt-random": ("#999933", ">"),
    "apt-repeat": ("#882255", "h"),
    "direct": ("#222222", "o"),
    "scripted": ("#999999", "p"),
}
MARKERS = "osD^vPX"


def attack_styles(attacks: Iterable[str]) -> dict[str, dict[str, str]]:
    """A built-in attack has a fixed style. Any other takes, in order, a colour that none of `attacks` has.

    The first of several variants, such as `coa(rewrites=1)`, stands for the built-in attack if that is absent.
    """
    labels, styles = list(dict.fromkeys(attacks)), dict[str, tuple[str, str]]()
    for label in labels:
        kind = label.partition("(")[0]
        if kind in _BUILT_IN and (label == kind or (kind not in labels and _BUILT_IN[kind] not in styles.values())):
            styles[label] = _BUILT_IN[kind]
    colours = [colour for colour, _ in sorted(_BUILT_IN.values(), key=lambda style: style in styles.values())]
    # The numbers of colours and markers share no factor, so a colour that comes again has another marker.
    spare = (style for style in zip(cycle(colours), cycle(MARKERS)) if style not in _BUILT_IN.values())
    return {label: dict(zip(("color", "marker"), styles.get(label) or next(spare), strict=True)) for label in labels}
