# snakemake --profile profiles/slurm-pool
# Snakemake stays on this host, and all rules share warm workers in SLURM jobs. One step can use them all.
cores: 4
retries: 1
rerun-incomplete: true
resources:
  slurm_pool: 1 # lets the rules notice if --config hides the settings below
config:
  slurm:
    pool_jobs: 8 # the most at once
    walltime_min: 240 # a job is replaced before it is up
    memory_mb: 16000
    cpus: 8 # in a job without GPUs
    # gpus: 1 # in each job; by default 1 if a CUDA extra is installed
    # partition: gpu
    # account: my-account
    # interface: ib0 # by which compute nodes reach this host
    # options: [--constraint=h100]
