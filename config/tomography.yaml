# yaml-language-server: $schema=schema.json
# Each entry under `tomography` is a job; its results go to results/tomography/NAME/.
tomography:
  gulf:
    # The start model takes the same keys as that of a traveltime job.
    model:
      layers: [{ depth_km: 0, vp_km_s: 5.4 }, { depth_km: 30, vp_km_s: 6.9 }]
      between_layers: linear
      grid: { depth_km: [0, 30, 16], lat_deg: [38, 39, 24], lon_deg: [22, 23.25, 24] } # first, last, nodes
    survey:
      # The demo makes these two.
      stations: results/examples/network-stations.csv
      events: results/examples/network-events.csv
      # With picks (CSV, src_rec or QuakeML) the job also makes inversion.zarr:
      #   picks: picks.csv
    # What could this network resolve? `true` takes the defaults.
    checkerboard: { horizontal_km: 27.5, vertical_km: 15, noise_s: 0.02 }
    iterations: 8
    # For real picks, consider:
    #   relocation: true
    #   validation_share: 0.1
    #   export: [tomoatt, src_rec]
