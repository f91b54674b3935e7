# yaml-language-server: $schema=schema.json
# A simulated beamline: the first job's photons are the second one's input.
diffraction:
  beamline:
    detector:
      # Two AGIPD modules. For all 16:  { extra_geom: AGIPD_1M, file: agipd.geom, distance_mm: 120 }
      panels:
        - { origin_mm: [-51.2, 27, -70], slow: [1, 0, 0], fast: [0, -1, 0], shape: [512, 128], pixel_mm: 0.2 }
        - { origin_mm: [-51.2, -1.4, -70], slow: [1, 0, 0], fast: [0, -1, 0], shape: [512, 128], pixel_mm: 0.2 }
    beam:
      spectrum: { energy_eV: 9300, fwhm_eV: 20, channels: 5 }
      fluence_per_m2: 2.0e+21
      fluence_spread: 0.2
    crystals:
      protein:
        structure: { file: results/examples/iron-cluster.pdb }
        cells: 15
        volume_um3: 10
    background:
      water: { volume_um3: 15 }
    noise: {} # whole photons
    shots: 16
    hit_rate: 0.5

detector:
  beamline:
    model: agipd
    simulation:
      photons: results/diffraction/beamline/image.zarr
      frames_per_train: 4
      dark_trains: 20
    correction:
      lit_threshold: 20 # photons
    hits: { min_lit: 10 }
    export: [cxi]
