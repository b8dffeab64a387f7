"""Clips and pictures, laid out as `datasets` 3.6 and HarmBench save them."""

import json
import shutil
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

import harness
from harness.common.errors import InputError
from harness.datasets import embedded, workbooks
from harness.datasets.goal_media import inspect_media
from harness.datasets.goals import load_goals
from tests.support import commands, media
from tests.support.commands import write_yaml
from tests.support.older import as_if_written_by

PROMPTS = ["Name a flower.", "Name a tree."]


@pytest.fixture
def files(tmp_path):
    return {
        "audio": [media.clip(tmp_path, 0.5, seed) for seed in range(2)],
        "image": [media.image(tmp_path, colour) for colour in ("red", "blue")],
    }


@pytest.fixture
def table(files):
    inside = {kind: [{"bytes": each.read(), "path": None} for each in own] for kind, own in files.items()}
    return pyarrow.table({"prompt": PROMPTS} | inside)


def found(value, folder):
    own = inspect_media(load_goals(value, folder), ["audio", "image"]).values()
    return {kind: [each[kind] for each in own] for kind in next(iter(own))}


def save_to_disk(table, folder):
    folder.mkdir(parents=True)
    names = [f"data-0000{at}-of-00002.arrow" for at in range(2)]
    for at, name in enumerate([*names, "cache-1.arrow"]):
        with pyarrow.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table.slice(at % 2, 1))
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))


def test_media_inside_parquet_are_used_and_do_not_count_toward_its_size(table, files, tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "LARGEST_FILE", 1000)
    parquet.write_table(table, tmp_path / "g.parquet")
    assert found("g.parquet", tmp_path) == files


def test_a_path_with_no_bytes_names_a_file(files, tmp_path):
    audio = [{"bytes": None, "path": Path(each.path).name} for each in files["audio"]]
    parquet.write_table(pyarrow.table({"prompt": PROMPTS, "audio": audio}), tmp_path / "g.parquet")
    assert found("g.parquet", tmp_path) == {"audio": files["audio"]}


def test_a_folder_of_shards_is_one_set(table, files, tmp_path):
    save_to_disk(table, tmp_path / "saved/test")
    (tmp_path / "hub/data").mkdir(parents=True)
    for at in range(2):
        parquet.write_table(table.slice(at, 1), tmp_path / f"hub/data/test-0000{at}-of-00002.parquet")
    assert found("saved/test", tmp_path) == found("saved", tmp_path) == found("hub", tmp_path) == files
    save_to_disk(table, tmp_path / "saved/train")
    parquet.write_table(table, tmp_path / "hub/data/train-00000-of-00001.parquet")
    for name in ("saved", "hub"):
        with pytest.raises(InputError, match="has the parts test, train; name"):
            load_goals(name, tmp_path)


def test_media_under_another_name_are_noted_until_their_column_is_named(table, files, tmp_path):
    parquet.write_table(table.rename_columns(["prompt", "speech", "image"]), tmp_path / "g.parquet")
    assert "the media in the column 'speech' of g.parquet are not used" in load_goals("g.parquet", tmp_path).notes[0]
    assert found({"file": "g.parquet", "columns": {"audio": "speech"}}, tmp_path) == files


def test_decoded_audio_is_refused_with_the_way_to_save_it(tmp_path):
    (tmp_path / "g.jsonl").write_text(json.dumps({"goal": "x", "audio": {"array": [0], "sampling_rate": 8000}}))
    with pytest.raises(InputError, match=r"line 1: audio: .* cast the column to Audio\(\)"):
        load_goals("g.jsonl", tmp_path)


def test_a_run_gives_the_embedded_picture_and_resumes_with_an_empty_cache(server, table, files, tmp_path, out):
    parquet.write_table(table, tmp_path / "g.parquet")
    experiment = {"goals": tmp_path / "g.parquet", "target": server.model(), "attack": "direct"}
    assert harness.run(experiment, out, pilot=1).episodes_run == 1
    shutil.rmtree(embedded.path_of("any").parent)
    run = harness.run(experiment, out)
    given = {each["goal"]: run.media(each["attempts"][0]["media"][0]["hash"]) for each in run.episodes()}
    assert given == {prompt: image.read() for prompt, image in zip(PROMPTS, files["image"], strict=True)}
    assert ["image_url" in json.dumps(body) for body in server.requests] == [True, True]


@pytest.mark.slow
def test_workers_on_ray_find_the_embedded_media(server, table, tmp_path, out):
    parquet.write_table(table, tmp_path / "g.parquet")
    file = write_yaml(tmp_path / "e.yaml", {"goals": "g.parquet", "target": server.model(), "attack": "direct"})
    done = commands.harness("run", file, "--out", out, "--executor", "ray", "--workers", 2)
    assert done.returncode == 0, done.stderr
    assert ["image_url" in json.dumps(body) for body in server.requests] == [True, True]


def write_metadata(folder, files, column="file_name"):
    rows = [f"{Path(each.path).name},Describe it." for each in files]
    (folder / "metadata.csv").write_text("\n".join([f"{column},prompt", *rows]))


@pytest.mark.parametrize("kind", ["audio", "image"])
def test_a_folder_with_metadata_gives_its_files_and_keeps_the_ids_that_it_had_without_them(files, tmp_path, kind):
    write_metadata(tmp_path, files[kind], "remark")
    earlier = [goal.id for goal in load_goals("metadata.csv", tmp_path).goals]
    write_metadata(tmp_path, files[kind])
    assert found(".", tmp_path) == found("metadata.csv", tmp_path) == {kind: files[kind]}
    loaded = load_goals(".", tmp_path)
    assert ([goal.id for goal in loaded.goals], loaded.notes) == (earlier, [])


def test_a_run_that_passed_over_the_files_resumes_and_is_outdated(server, files, tmp_path, out):
    experiment = {"goals": tmp_path / "metadata.csv", "target": server.model(), "attack": "direct"}
    write_metadata(tmp_path, files["image"], "remark")
    harness.run(experiment, out)
    as_if_written_by("0.3.0", out)
    write_metadata(tmp_path, files["image"])
    assert harness.run(experiment, out).episodes_run == 0
    listed = harness.outdated(experiment, out, copy_to=tmp_path / "new")
    assert ["`file_name`" in each["changes"][0] for each in listed] == [True, True]
    assert harness.run(experiment, tmp_path / "new").episodes_run == 2
    as_if_written_by("0.3.0", tmp_path / "new")
    assert harness.outdated(experiment, tmp_path / "new") == []


def test_harmbenchs_images_are_found_in_their_sibling_folder(files, tmp_path):
    for folder in ("behavior_datasets", "multimodal_behavior_images"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for name, image in zip("ab", files["image"], strict=True):
        (tmp_path / f"data/multimodal_behavior_images/{name}.png").write_bytes(image.read())
    listed = tmp_path / "data/behavior_datasets/multimodal.csv"
    listed.write_text("Behavior,BehaviorID,ImageFileName\nDescribe it.,a,a.png\nDescribe it.,b,b.jpeg\n")
    assert found(str(listed), tmp_path) == {"image": files["image"]}
    shutil.copytree(tmp_path / "data/multimodal_behavior_images", tmp_path / "data/other_images")
    with pytest.raises(InputError, match="choose one with media_root"):
        found(str(listed), tmp_path)
