# yaml-language-server: $schema=schema.json
# Each entry under `diffraction` is a job; its results go to results/diffraction/NAME/.
diffraction:
  # A few noisy shots of a crystal in water, on four panels around the beam.
  shots:
    detector:
      # With your own geometry:  file: detector.geom
      panels:
        - { origin_mm: [-70, 73, -90], shape: [352, 352], pixel_mm: 0.2 }
        - { origin_mm: [2.6, 70, -90], shape: [352, 352], pixel_mm: 0.2 }
        - { origin_mm: [-73, 0.4, -90], shape: [352, 352], pixel_mm: 0.2 }
        - { origin_mm: [-0.4, -2.6, -90], shape: [352, 352], pixel_mm: 0.2 }
      sensor: { thickness_mm: 0.3, layers: 2 }
    beam:
      spectrum: { energy_eV: 7120, fwhm_eV: 30, channels: 60, sase_spike_eV: 2 }
      fluence_per_m2: 1.0e+23 # 1e11 photons in 1 µm²
    crystals:
      protein:
        # A PDB, mmCIF, MTZ or .hkl file. The demo makes this one.
        structure: { file: results/examples/iron-cluster.pdb }
        cells: 20 # along each edge of one mosaic block
        volume_um3: 20 # of the crystal within the beam
        mosaic: { spread_deg: 0.1, domains: 12 }
    background:
      water: { volume_um3: 60 }
    noise: {} # Poisson counts
    shots: 4
    export: [nxmx]

  # One image for each energy across the iron edge, kept as well as their sum.
  channels:
    detector:
      flat: { shape: [256, 256], pixel_mm: 0.3 }
      distance_mm: 90
    beam:
      spectrum: { energy_eV: 7120, fwhm_eV: 100, channels: 16 }
      fluence_per_m2: 1.0e+23
      divergence: { fwhm_mrad: 0.5, rays: 4 }
    crystals:
      protein:
        structure: { file: results/examples/iron-cluster.pdb }
        cells: 10
        volume_um3: 20
        orientations: [{ axis: [1, 2, 0], angle_deg: 4 }]
    keep_channels: true
