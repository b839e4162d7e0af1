command: echo cost=$((100 + {n} / 8 + ({n} > ${LIMIT:-65536} / 64) * 4000))
search: {n: 1..8192}
metrics: {cost: 'cost=(\d+)'}
cliff: cost
