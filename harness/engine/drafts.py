"""How a search tells the run folder which clips to keep, since it makes dozens for each one that it keeps."""

from contextlib import AbstractContextManager, nullcontext


class Drafts:
    """One episode's temporary clips. A clip that is made from a draft, as by a defense, is a draft too.

    This base class does nothing, so every clip is kept. A run gives each episode a version that drops drafts.
    """

    def making(self) -> AbstractContextManager[None]:
        """The clips that the perturber makes in this block are drafts."""
        return nullcontext()

    def require_files(self) -> None:
        """Give every draft a file, even one replayed from the journal, since a component may open it directly."""

    def end_trial(self, *, is_best: bool) -> None:
        """Drop this trial's drafts. If it is the best so far, drop those of the previous best instead."""

    async def keep_best(self) -> None:
        """Store the best trial's drafts for good."""
