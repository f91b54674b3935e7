tomography:
  tiny:
    model:
      layers: [{ depth_km: 0, vp_km_s: 5.4 }, { depth_km: 30, vp_km_s: 6.9 }]
      between_layers: linear
      grid: { depth_km: [0, 30, 6], lat_deg: [38, 39, 8], lon_deg: [22, 23.25, 8] }
    survey: { stations: results/examples/network-stations.csv, events: results/examples/network-events.csv }
    checkerboard: { horizontal_km: 55, vertical_km: 30 }
    iterations: 1
