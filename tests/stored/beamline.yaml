diffraction:
  tiny:
    detector: { flat: { shape: [128, 512], pixel_mm: 0.2 }, distance_mm: 90 }
    beam: { spectrum: { energy_eV: 9000 }, fluence_per_m2: 1.0e+19 }
    background: { water: { volume_um3: 15 } }
    noise: {}
    shots: 1
detector:
  tiny:
    model: dssc
    simulation:
      photons: results/diffraction/tiny/image.zarr
      frames_per_train: 1
      dark_trains: 2
      noise_adu: 0
      bad_fraction: 0
