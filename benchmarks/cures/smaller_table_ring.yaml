title: A ring of sends whose messages grow with the ranks
source: https://github.com/rsmpi/rsmpi/issues/144
command: python smaller_table_ring.py
matrix: {ranks: [8]}
env: {MPIR_CVAR_ENABLE_HEAVY_YIELD: 1}  # The ranks outnumber a laptop's cores.
limits: {time: 60s, stall: 3s}
patterns: {pass: exchanged}
