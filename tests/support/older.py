"""Run folders that pass for an earlier release's."""

import json


def as_if_written_by(release, folder):
    """Releases before 0.3 did not put their number in the names of their files."""
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["versions"][0]["omni-harness"] = release
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for path in [*folder.glob("calls/*-v*"), *folder.glob("episodes/*-v*")]:
        number = "" if release.startswith(("0.1.", "0.2.")) else f"-v{release.rpartition('.')[0]}"
        path.rename(path.with_name(f"{path.name.partition('-v')[0]}{number}.jsonl"))


def without_conduct(run):
    """Takes out of a run's records the key that releases before 0.4 did not write."""
    for path in (run / "episodes").iterdir():
        records = [json.loads(line) for line in path.read_text().splitlines()]
        for record in records:
            del record["conduct"]
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return run
