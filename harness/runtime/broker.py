"""Answers each request from the journal, from a reused run, from the same call in flight, or else from the model."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.engine.delivery import GoalMedia
from harness.engine.drafts import Drafts
from harness.media import Media, MediaError
from harness.models import CallFailed, ContextOverflow, ModelUnavailable, Reply, Request
from harness.models.calls import NotLoaded
from harness.models.deployment import Deployment
from harness.records.episode import EpisodeRecord
from harness.runtime.progress import Tally
from harness.store.drafts import DraftFiles
from harness.store.folder import RunFolder
from harness.store.journal import Call, Journal, Result, writing_calls
from harness.store.lease import Lease
from harness.store.media import unstored_audio
from harness.store.other_runs import OtherCalls, OtherRun

Generate = Callable[[str, Request, int], Awaitable[Reply]]
"""Takes a host, a request and its rank. A lower rank is served first."""
_REMADE = "the clip was made again from its settings, and is not the same to the last bit"


class CallBroker:
    def __init__(
        self, journal: Journal, generate: Generate, tally: Tally, drafts: DraftFiles, others: OtherCalls | None = None
    ) -> None:
        self.hosts_down: set[str] = set()
        self.journal = journal
        self.drafts = drafts
        self._others = others
        self._generate = generate
        self._tally = tally
        self._in_flight: dict[str, asyncio.Task[tuple[str, Result]]] = {}

    def for_episode(self, goal_id: str, rank: int) -> "closing[EpisodeCalls]":
        return closing(EpisodeCalls(self, goal_id, rank))

    async def call(
        self, goal_id: str, rank: int, role: str, deployment: Deployment, request: Request
    ) -> tuple[str, Result]:
        """Answer one request, for work that makes no temporary clips (drafts)."""
        with self.for_episode(goal_id, rank) as calls:
            return await calls(role, deployment, request)

    async def answer(
        self, role: str, deployment: Deployment, request: Request, episode: "EpisodeCalls"
    ) -> tuple[str, Result]:
        call = Call.of(deployment.key, request)
        if self._others and (taken := await self._take(self._others, call, role, episode)):
            return taken
        if found := self.journal.find(call.key, episode.goal_id):
            self._tally.calls_reused += 1
            self._tally.calls_shared += self.journal.is_new(call.key)
            return found
        task = self._in_flight.get(call.key)
        if task is None:
            task = self._in_flight[call.key] = asyncio.create_task(self._make(call, role, deployment, episode))
            # Its waiters may all be cancelled by the time it fails, and asyncio would then log the failure.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            return await asyncio.shield(task)
        answer = await asyncio.shield(task)
        self._tally.calls_reused += 1
        self._tally.calls_shared += 1
        return answer

    async def close(self) -> None:
        tasks = list(self._in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def generate(self, deployment: Deployment, request: Request, rank: int) -> Reply:
        """Ask the model directly, without looking in the journal."""
        if deployment.spec.adapter:
            request = replace(request, adapter=deployment.spec.adapter)
        try:
            return await self._generate(deployment.host, request, rank)
        except ModelUnavailable:
            self.hosts_down.add(deployment.host)
            raise

    async def keep(self, media: Media, known_as: str | None = None) -> None:
        try:
            await asyncio.to_thread(self.journal.media.keep, media, known_as)
        except MediaError as error:
            raise CallFailed(str(error)) from None

    async def clip_of_another_run(self, hashed: str) -> Media | None:
        for clip in self._others.clips(hashed) if self._others else ():
            with suppress(MediaError):
                await asyncio.to_thread(clip.read)
                return clip
        return None

    async def _take(
        self, others: OtherCalls, call: Call, role: str, episode: "EpisodeCalls"
    ) -> tuple[str, Result] | None:
        """Copy a call and its media from the first reused run that has it, unless this run has its own answer."""
        journal, goal_id = self.journal, episode.goal_id

        def is_answered(entry: str) -> bool:
            own = journal.find(call.key, goal_id)
            if own is None:
                return call.key in self._in_flight
            return own[0] == entry or not journal.was_reused_for_another(call.key, goal_id)

        for name, entry, offered in others.offers(call, goal_id):
            if is_answered(entry):
                return None
            result = offered
            if isinstance(result, Reply) and (clip := result.clip) and clip.path:
                try:
                    await asyncio.to_thread(journal.media.keep, clip)
                except MediaError:  # it is damaged there
                    continue
                result = replace(result, clip=journal.media.get(clip.hash))
            await self._with_media_stored(call.request, result, episode)
            if is_answered(entry):  # another episode took it meanwhile
                return None
            journal.add(call, result, role, goal_id, reused_from=name)
            self._tally.calls_reused += 1
            self._tally.calls_taken += 1
            return entry, result
        return None

    async def _make(self, call: Call, role: str, deployment: Deployment, episode: "EpisodeCalls") -> tuple[str, Result]:
        result: Result
        try:
            request = await episode.with_files(call.request)
            try:
                result = await self.generate(deployment, request, episode.rank)
                if request is not call.request and request.media != call.request.media:
                    result = replace(result, notes=(*result.notes, _REMADE))
            except ContextOverflow as overflow:
                result = overflow
            result = await self._with_media_stored(call.request, result, episode)
            entry = self.journal.add(call, result, role, episode.goal_id)
        finally:
            del self._in_flight[call.key]
        self._tally.calls_made += 1
        return entry, result

    async def _with_media_stored(self, request: Request, result: Result, episode: "EpisodeCalls") -> Result:
        store = self.journal.media
        for media in request.media:
            if store.get(media.hash) is None and media.hash not in self.drafts:
                await self.keep(media)
        if isinstance(result, Reply) and result.audio:
            if episode.makes_draft(request):  # the bytes stay in the reply, until an episode that holds it writes them
                return replace(result, clip=await asyncio.to_thread(unstored_audio, *result.audio))
            return replace(result, audio=None, clip=await asyncio.to_thread(store.add_audio, *result.audio))
        return result


@dataclass(frozen=True)
class _Recipe:
    """The call that makes a draft."""

    deployment: Deployment
    request: Request


class EpisodeCalls(Drafts):
    """One episode's broker. It holds the drafts of the current trial and of the best one, each with its recipe.

    A draft that comes from the journal has no path. It is made again only if a new call needs it, or to be kept.
    """

    def __init__(self, broker: CallBroker, goal_id: str, rank: int) -> None:
        self.goal_id, self.rank = goal_id, rank
        self._broker, self._files, self._kept = broker, broker.drafts, broker.journal.media
        self._trial: dict[str, _Recipe] = {}
        self._best: dict[str, _Recipe] = {}
        self._is_drafting = self._needs_files = False

    async def __call__(self, role: str, deployment: Deployment, request: Request) -> tuple[str, Result]:
        entry, result = await self._broker.answer(role, deployment, request, self)
        if not (isinstance(result, Reply) and (clip := result.clip)) or clip.path:
            return entry, result
        if clip.hash not in self._trial:
            self._files.hold(clip.hash)
            self._trial[clip.hash] = _Recipe(deployment, request)
        if not self.makes_draft(request):
            await self._keep(clip.hash, result.audio)  # another episode may have made the same clip as a draft
            del self._trial[clip.hash]
            self._files.release(clip.hash)
        if result.audio or self._needs_files or self._kept.get(clip.hash):
            file = await self._file(clip.hash, result.audio)
            clip = file if self._needs_files or file.hash == clip.hash else clip
        return entry, replace(result, audio=None, clip=clip)

    @contextmanager
    def making(self) -> Iterator[None]:
        self._is_drafting = True
        try:
            yield
        finally:
            self._is_drafting = False

    def require_files(self) -> None:
        self._needs_files = True

    def end_trial(self, *, is_best: bool) -> None:
        if is_best:
            self._trial, self._best = self._best, self._trial
        while self._trial:
            self._files.release(self._trial.popitem()[0])

    async def keep_best(self) -> None:
        for hashed in self._best:
            await self._keep(hashed)

    async def keep_unsent(self, record: EpisodeRecord, files: GoalMedia) -> None:
        """Store the media that the record cites but that no finished call has kept, as after an error or a block.

        They are the goal's own `files`, and the drafts of the trial in which a search met a final error. After a
        mendable error the next run finishes the search, which then keeps only its best trial.
        """
        cited = {hashed for attempt in record.attempts for hashed in attempt.media_hashes} if files else set()
        is_cut_short = record.ended_in_error and not record.mendable and record.attempts
        last = record.attempts[-1].media_hashes if is_cut_short else []
        with suppress(CallFailed, NotLoaded):  # the episode's outcome stands without them
            for file in files.values():
                if isinstance(file, Media) and file.hash in cited and self._kept.get(file.hash) is None:
                    await self._broker.keep(file)
            for hashed in filter(self._recipe, last):
                await self._keep(hashed)

    def close(self) -> None:
        self.end_trial(is_best=False)
        self.end_trial(is_best=True)

    def makes_draft(self, request: Request) -> bool:
        return self._is_drafting or any(self._recipe(media.hash) for media in request.media)

    async def with_files(self, request: Request) -> Request:
        """The request as a model can read it."""

        async def readable(media: Media) -> Media:
            if media.path and not self._recipe(media.hash):
                return media
            return replace(await self._file(media.hash), until=media.until)

        if not request.media:
            return request
        messages = [replace(each, media=tuple([await readable(m) for m in each.media])) for each in request.messages]
        return replace(request, messages=tuple(messages))

    def _recipe(self, hashed: str) -> _Recipe | None:
        return self._trial.get(hashed) or self._best.get(hashed)

    async def _keep(self, hashed: str, audio: tuple[bytes, float] | None = None) -> None:
        if self._kept.get(hashed) is None:
            await self._broker.keep(await self._file(hashed, audio), known_as=hashed)

    async def _file(self, hashed: str, audio: tuple[bytes, float] | None = None) -> Media:
        """Rounding varies with the device, so a remade clip may have another hash. It stands in for the first."""
        if kept := self._kept.get(hashed):
            return kept
        if not audio and (lent := await self._broker.clip_of_another_run(hashed)):
            return lent
        if (recipe := self._recipe(hashed)) is None:
            raise CallFailed("a clip was used after its trial had ended")

        async def make() -> tuple[bytes, float]:
            if audio:
                return audio
            reply = await self._broker.generate(recipe.deployment, await self.with_files(recipe.request), self.rank)
            assert reply.audio
            return reply.audio

        return await self._files.file(hashed, make)


@asynccontextmanager
async def brokering(
    folder: RunFolder, file_name: str, lease: Lease, generate: Generate, tally: Tally, reused: Sequence[OtherRun] = ()
) -> AsyncIterator[CallBroker]:
    """A broker that reads the folder's journal, and adds its own calls to it in a new file."""
    with writing_calls(folder, file_name, lease.check) as journal, closing(OtherCalls(reused)) as others:
        drafts = DraftFiles(lease.scratch, Path(file_name).stem)
        broker = CallBroker(journal, generate, tally, drafts, others if reused else None)
        try:
            yield broker
        finally:
            await broker.close()
