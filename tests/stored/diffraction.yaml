diffraction:
  tiny:
    detector: { flat: { shape: [12, 16], pixel_mm: 1 }, distance_mm: 90 }
    beam:
      spectrum: { energy_eV: 7120, fwhm_eV: 100, channels: 2 }
      fluence_per_m2: 1.0e+23
    crystals:
      protein: { structure: { file: results/examples/iron-cluster.pdb }, cells: 3, volume_um3: 20 }
    shots: 2
    keep_channels: true
