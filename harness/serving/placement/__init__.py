"""Which model runs where and when: replicas, tensor parallelism, shared GPUs and phases."""
