# yaml-language-server: $schema=schema.json
# Each entry under `traveltime` is a job; its results go to results/traveltime/NAME/.
traveltime:
  dome:
    model:
      # NetCDF, Zarr, .npy, NRRD, TomoATT, NonLinLoc, .tvel, .nd or a CSV of layers. The demo makes this one.
      file: results/examples/salt-dome.nrrd
      speed_unit: km/s
      # Or, with a grid of [first, last, nodes] on each axis:
      #   earth_model: ak135
      #   grid: { depth_km: [-2, 60, 32], lat_deg: [34, 37, 76], lon_deg: [-120, -116, 81] }
    sources:
      # Each source gives one table: from a point, or the earliest arrival from several nodes.
      shot:
        position: { x_km: 2.03, y_km: 4, z_km: 1.52 }
      pair:
        seeds: [{ x: 10, y: 10, z: 0 }, { x: 110, y: 70, z: 45, time_s: 0.5 }]
    # A table for each station, and a predicted time for each pick:
    #   survey: { stations: stations.csv, events: events.csv, picks: picks.csv }
    #   phases: [P, S]
    export: [nrrd]
