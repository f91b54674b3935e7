# Tested versions. cpu.post-deploy.sh adds wavemake itself.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - charset-normalizer==3.5.3
      - cryptography==51.0.1
      - dask-jobqueue==0.9.0
      - distributed==2026.11.0
      - extra-data==1.25.0
      - extra-geom==1.17.0
      - filelock==4.7.0
      - gemmi==0.7.5
      - google-crc32c==1.9.1
      - h5py==3.16.0
      - lazy-loader==0.6
      - matplotlib==3.11.2
      - numba==0.68.1
      - numpy==2.4.6
      - platformdirs==4.16.0
      - psutil==7.2.2
      - pydantic==2.14.4
      - pynrrd==1.1.3
      - pyyaml==6.0.5
      - snakemake==9.27.2
      - xarray==2026.12.0
      - zarr==3.5.0
