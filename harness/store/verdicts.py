"""Verdicts that were added after a run. They lie beside its episodes, which never change."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.records.episode import EpisodeRecord, Verdict
from harness.records.manifest import StoredModel
from harness.records.naming import Naming
from harness.store.damage import parse_verdict_line
from harness.store.lines import files_of_lines, read_lines

log = logging.getLogger(__name__)


@dataclass
class LaterVerdicts:
    """`verdicts` is by cell and goal id, then by judge, then by the attempt's position. The first verdict stands.

    `of_attacks` and `of_benign` name the judges that were applied to each kind of goal. `checking` has those of
    attacks that are not metrics, and `fallible` those of them that can be wrong. `models` has the models that
    each judge called, if the release that added it recorded them.
    """

    definitions: dict[str, dict[str, Any]] = field(default_factory=dict)
    models: dict[str, list[StoredModel]] = field(default_factory=dict)
    of_attacks: list[str] = field(default_factory=list)
    of_benign: list[str] = field(default_factory=list)
    checking: list[str] = field(default_factory=list)
    fallible: list[str] = field(default_factory=list)
    verdicts: dict[tuple[str, str], dict[str, dict[int, dict[str, Any]]]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "LaterVerdicts":
        later, standing = cls(), dict[str, dict[str, Any]]()
        applied: dict[str, set[bool]] = {}
        for path in files_of_lines(folder):
            declared: dict[str, dict[str, Any]] = {}
            for _, _, record in read_lines(path, parse=parse_verdict_line):
                if "forget" in record:
                    standing.pop(record["forget"], None)
                    applied.pop(record["forget"], None)
                    for by_judge in later.verdicts.values():
                        by_judge.pop(record["forget"], None)
                elif "definition" in record:
                    declared[record["judge"]] = record
                elif record.get("judge") in declared:
                    # A judge that never gave a verdict leaves its name free.
                    standing.setdefault(record["judge"], declared[record["judge"]])
                    applied.setdefault(record["judge"], set()).add(declared[record["judge"]].get("benign", False))
                    of_episode = later.verdicts.setdefault((record["cell"], record["goal_id"]), {})
                    for position, verdict in record["verdicts"].items():
                        of_episode.setdefault(record["judge"], {}).setdefault(int(position), verdict)
        later.definitions = {name: declaration["definition"] for name, declaration in standing.items()}
        later.models = {name: _models_in(declaration) for name, declaration in standing.items()}
        later.of_attacks = [name for name in standing if False in applied[name]]
        later.of_benign = [name for name in standing if True in applied[name]]
        later.checking = [name for name in later.of_attacks if not standing[name]["metric"]]
        later.fallible = sorted(name for name in later.checking if standing[name]["fallible"])
        return later

    def under(self, naming: Naming) -> "LaterVerdicts":
        """With the judges' names as reports show them. `Naming.record` renames the verdicts, once they are applied."""
        lists: dict[str, Any] = {
            key: list(map(naming.label, getattr(self, key)))
            for key in ("of_attacks", "of_benign", "checking", "fallible")
        }
        return replace(self, definitions=naming.keys(self.definitions), models=naming.keys(self.models), **lists)

    def apply(self, record: EpisodeRecord) -> EpisodeRecord:
        """Add the later verdicts to the record's attempts, and return it."""
        for judge, verdicts in self.verdicts.get((record.cell, record.goal_id), {}).items():
            for position, verdict in verdicts.items():
                if position < len(record.attempts):
                    record.attempts[position].verdicts.setdefault(judge, Verdict(**verdict))
                else:
                    log.warning("dropped a verdict of %s on goal %s, which names no attempt", judge, record.goal_id)
        return record


def _models_in(declaration: dict[str, Any]) -> list[StoredModel]:
    """They only name the models in a report, so damage to them does not keep the verdicts from being read."""
    try:
        return [StoredModel.model_validate(model) for model in declaration.get("models", ())]
    except (TypeError, ValueError):
        return []
