# The last JAX with a Triton back end for Pallas. Lowering for CUDA needs no CUDA plugin.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - jax==0.12.1
      - jaxlib==0.12.1
      - numpy==2.5.4
      - scipy==1.18.1
      - ml_dtypes==0.7.0
      - absl-py==2.5.1
