# yaml-language-server: $schema=schema.json
# Each entry under `detector` is a job; its results go to results/detector/NAME/RUN/.
detector:
  dssc:
    model: dssc
    runs:
      # A run's folder or its files. The demo makes this file, and the offsets below.
      r0001: results/examples/RAW-R0001-DSSC00-S00000.h5
    constants:
      # By module. Or make them from a dark run:  darks: [raw/r0002]
      files: { 0: results/examples/dssc-offsets.h5 }
    select:
      frames: { step: 2 } # every second frame of a train
    correction:
      dtype: float32
