# An example site file for `harness submit --site`. Flags override its values.
partition: gpu
account: my-lab
time: 12:00:00
gpus: 8
gpu_memory: 80
cpus: 32
memory: 256G
setup:
  - module load cuda
sbatch:
  - --qos=normal
