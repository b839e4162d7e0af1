# The last JAX whose Pallas offsets are always 32 bits wide. Lowering for CUDA needs no CUDA plugin.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - jax==0.4.31
      - jaxlib==0.4.31
      - numpy==1.26.4
      - scipy==1.13.1
      - ml_dtypes==0.5.4
      - absl-py==2.5.1
