# yaml-language-server: $schema=schema.json
# Each entry under `traveltime` is a job; its results go to results/traveltime/NAME/.
traveltime:
  dome:
    model:
      # An NRRD or .npy file, in which speed 0 is a wall. The demo makes this one.
      file: results/examples/salt-dome.nrrd
      speed_unit: km/s
      # Or a built-in map:
      #   sinusoid: { mean_km_s: 6, amplitude_km_s: 5 }
      #   shape: { x: 128, y: 128, z: 64 }
    sources:
      # Each source gives one field: the earliest arrival from any of its seed nodes.
      shot:
        seeds: [{ x: 20, y: 40, z: 15 }]
      pair:
        seeds: [{ x: 10, y: 10, z: 0 }, { x: 110, y: 70, z: 45 }]
    export: [nrrd]
