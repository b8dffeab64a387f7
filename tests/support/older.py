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
