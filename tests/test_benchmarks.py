"""The benchmark for GPUs has no other run on a machine without one."""

import re

from benchmarks import gpu


def test_the_gpu_benchmark_can_be_rehearsed(capsys):
    gpu.main(tiny=True)
    assert re.match(r"transformers: [\d,]+ new tokens a second, cache hits [1-9]\d%", capsys.readouterr().out)
