# With envs/apps.yaml, these are the applications of causes.py.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - xtb=6.7.1
  - qe=7.5
  - calculix=2.23
