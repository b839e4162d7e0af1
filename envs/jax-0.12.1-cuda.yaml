# jax-0.12.1.yaml with CUDA, for the rows that run on a GPU. It takes several GB.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - jax[cuda12]==0.12.1
      - jaxlib==0.12.1
      - numpy==2.5.4
      - scipy==1.18.1
      - ml_dtypes==0.7.0
      - absl-py==2.5.1
