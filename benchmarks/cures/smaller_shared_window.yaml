title: A shared window over ranks on several nodes
source: https://github.com/pmodels/mpich/issues/6729
command: python -m mpi4py smaller_shared_window.py
matrix: {ranks: [8]}
env: {MPIR_CVAR_ENABLE_HEAVY_YIELD: 1}  # The ranks outnumber a laptop's cores.
limits: {time: 60s, stall: 5s}
patterns: {pass: ^shared 42}
when:
  # This stands in for a cluster whose nodes hold four ranks each.
  - if: ranks > 4
    env: {MPIR_CVAR_ODD_EVEN_CLIQUES: 1}
