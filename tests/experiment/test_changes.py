"""A folder whose manifest is older than one of the axes."""

from harness.experiment.changes import extend
from harness.experiment.grid import load_experiment
from harness.experiment.manifest import manifest_of


def test_a_cell_that_lacks_a_newer_axis_is_kept_and_reads_with_its_default(direct):
    direct["target"]["temperature"] = 1
    old, new = (manifest_of(load_experiment(direct | {"seed": seed}, has_gpu=False)) for seed in ([0, 1], 0))
    left_out = old.cells[1]
    del left_out.axes["defense"], left_out.definition["defense"]
    finished = {(cell.id, old.goals[0].id): "success" for cell in old.cells}
    extended = extend(old, new, finished, {})
    assert list(extended.cells[1].axes.items()) == list((new.cells[0].axes | {"defense": "none", "seed": 1}).items())
