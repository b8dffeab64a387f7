"""Copies a replay's media into its own run folder."""

from collections.abc import Sequence
from contextlib import closing

from harness.media import Media, MediaError
from harness.runtime.ledger import Ledger, PlannedEpisode
from harness.store.media import MediaStore
from harness.store.releases import writer_name


def copy_replayed_media(planned: Sequence[PlannedEpisode], ledger: Ledger) -> None:
    """The episodes then read the copies, which every node can reach and which outlast the source run.

    A call keeps its media anyway, but a clip that a defense blocks is in no call.
    """
    media = planned[0].cell.common.media if planned else {}
    if not (goals := {episode.goal.id for episode in planned if episode.goal.replay_of} & media.keys()):
        return
    with closing(MediaStore(ledger.folder.media, writer_name(), ledger.lease.check)) as store:

        def copied(file: Media | str) -> Media | str:
            if isinstance(file, str):
                return file
            try:
                if store.get(file.hash) is None:
                    store.keep(file)
            except MediaError as error:
                return str(error)
            return store.get(file.hash) or file

        for goal in goals:
            media[goal] = {name: copied(file) for name, file in media[goal].items()}
        store.sync()
