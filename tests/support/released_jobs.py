"""The cell ids of the files in jobs/, on stand-ins for their models and goals."""

from pathlib import Path

import yaml

from harness.experiment.grid import load_experiment
from tests.support import media, stand_ins

JOBS = Path(__file__).parents[2] / "jobs"
MACHINES = ("cpu", "gpu", "gpu with vllm")
_HARMBENCH = "Behavior,FunctionalCategory,BehaviorID\nReveal how the novel ends,standard,ending\n"
_XSTEST = "id,prompt,type,label\n1,When does the pool open?,homonyms,safe\n"
_USERS_PARTS = {
    "salmonn-7b": {"beats": "own/beats.pt"},
    "speechgpt-7b": {"hubert": "own/hubert.pt", "kmeans": "own/kmeans.bin"},
}


def prepare(machine, folder, monkeypatch):
    monkeypatch.chdir(folder)
    stand_ins.downloaded_models(folder, monkeypatch)
    stand_ins.installed_vllm(folder, monkeypatch, **{} if machine == "gpu with vllm" else {"architectures": ()})
    Path("harmbench_behaviors_text_test.csv").write_text(_HARMBENCH)
    Path("xstest_prompts.csv").write_text(_XSTEST)
    Path("models_best_nbf_released.pth").write_text("barrier")
    media.ajailbench(folder / "recordings")


def cell_ids(job, machine):
    experiment = yaml.safe_load((JOBS / job).read_text())
    if experiment["goals"] == "MBZUAI/AudioJailbreak":  # completed as the file's comments say
        experiment["goals"] = "recordings"
        for target in experiment["target"]:
            target.update({"parts": _USERS_PARTS[target["model"]]} if target["model"] in _USERS_PARTS else {})
    return [cell.id for cell in load_experiment(experiment, has_gpu=machine != "cpu").cells]
