# snakemake --profile profiles/slurm
# Each rule is one SLURM job, sized for its step. Needs wavemake's slurm extra.
executor: slurm
jobs: 50
retries: 2 # with more GPUs, memory and time; finished shards are kept
latency-wait: 60
rerun-incomplete: true
show-failed-logs: true
slurm-pass-command-as-script: true # sites limit the length of a command line
config:
  slurm:
    walltime_min: 240 # the most that a job asks for
    cpus: 8 # the most in a job without GPUs
    # gpus: 4 # the most in a job; by default 1 if a CUDA extra is installed
    # gpu_partition: gpu
# For figures and exports, and the account and partition of all jobs.
default-resources:
  mem_mb: 4000 * attempt
  runtime: 30 * attempt
  # slurm_account: my-account
  # slurm_partition: compute
