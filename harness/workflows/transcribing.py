"""Transcribes the clips that a run's targets heard by themselves. Its cells and episodes stay as they are."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from harness.common.errors import InputError, RunAborted, counted
from harness.engine.roles import Role
from harness.experiment.roles import helper_roles
from harness.models import CallFailed
from harness.models.calls import ModelMisconfigured
from harness.planning.preflight import helpers_on_demand
from harness.report.measures.results import Results
from harness.runtime.progress import Tally
from harness.store.folder import unique_name
from harness.store.lease import Shard, hold_lease
from harness.store.lines import Appender
from harness.store.transcripts import HeardClip, HeardFolder, LaterTranscripts
from harness.workflows.session import ModelSession, NewCaller
from harness.workflows.unfinished import session_in_cache

log = logging.getLogger(__name__)

Keep = Callable[[dict[str, Any]], object]


def transcribe(run: Results, model: Any = None, *, must_keep: bool = False) -> None:
    """With no `model`, it uses the one that transcribed this run last, the run's `transcriber`, or the default."""
    later = run.hearing.later
    if not (run.hearing.clips_to_transcribe() if model else run.hearing.untranscribed()):
        return
    usual = later.transcriber["settings"] if later.transcriber else run.manifest.settings_of("transcriber")
    roles = helper_roles(["checker"], helpers_on_demand(transcriber=model or usual))
    deployment = roles["checker"].deployment
    settings = deployment.spec.model_dump(mode="json", exclude_unset=True)
    declaration = {"transcriber": deployment.spec.label, "key": deployment.key, "settings": settings}
    known = later.by_model.get(deployment.key, {})
    clips = [clip for clip in run.hearing.clips_to_transcribe() if clip not in known]
    # The declaration is written with the first transcript, so a model that cannot load displaces nothing.
    unwritten = [declaration]

    with _session(run, roles, later, must_keep) as (session, keep, outputs):

        async def work(clip: HeardClip, new_caller: NewCaller) -> CallFailed | None:
            try:
                if clip.clip not in run.stored_media:
                    raise CallFailed(f"the clip {clip.clip} is missing from the run folder")
                media = replace(run.stored_media[clip.clip], until=clip.until)
                text = await new_caller("", 0).transcribe(media, "checker", clip.language)
            except ModelMisconfigured as fault:
                raise InputError(f"transcriber: {fault}") from None
            except CallFailed as failure:
                return failure
            if unwritten:
                keep(unwritten.pop())
            keep({"key": deployment.key, **clip._asdict(), "text": text})
            return None

        log.info("transcribing %s with %s", counted(len(clips), "clip"), deployment.spec.label)
        results = session.map(work, clips, Tally(total=len(clips), unit="clips"), outputs) if clips else []
        if known and unwritten:
            keep(declaration)
    if failures := [failure for failure in results if failure]:
        log.warning("%s could not be transcribed: %s", counted(len(failures), "clip"), failures[0])
    run.hearing.measure_again()


@contextmanager
def _session(
    run: Results, roles: Mapping[str, Role], later: LaterTranscripts, must_keep: bool
) -> Iterator[tuple[ModelSession, Keep, list[Appender]]]:
    """Also a function that takes each new line, and the files that it appends to."""
    folder = HeardFolder(run.folder)
    with ExitStack() as stack:
        try:
            folder.create(folder.transcripts)
            lease = stack.enter_context(hold_lease(folder.leases, Shard(), "transcribing"))
        except (InputError, RunAborted) as error:  # the run is read-only, or another report is at the same work
            if must_keep:
                raise
            log.warning("%s; the transcripts will not be kept", error)
            session, files = stack.enter_context(session_in_cache(run.path, roles, {})), []
        else:
            session = ModelSession(roles, {}, folder, lease)
            files = [stack.enter_context(closing(Appender(folder.transcripts / f"{unique_name()}.jsonl", lease.check)))]

        def keep(line: dict[str, Any]) -> None:
            later.add(line)
            for file in files:
                file.append(line)

        yield session, keep, files
