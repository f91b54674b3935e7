traveltime:
  tiny:
    model: { sinusoid: {}, shape: { x: 6, y: 5, z: 4 } }
    sources:
      one: { seeds: [{ x: 1, y: 1, z: 1 }] }
