# jax-0.4.31.yaml with CUDA, for the rows that run on a GPU. It takes several GB.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - jax[cuda12]==0.4.31
      - jaxlib==0.4.31
      - numpy==1.26.4
      - scipy==1.13.1
      - ml_dtypes==0.5.4
      - absl-py==2.5.1
      # The plugin would take the newest of these two; keep to those of its own time.
      - nvidia-cuda-nvcc-cu12==12.5.82
      - nvidia-cudnn-cu12==9.2.1.18
