title: XLA's new CPU runtime is slow on a loop of tiny steps
source: https://github.com/jax-ml/jax/issues/25190
command: python jax_small_loop.py {steps}
matrix: {steps: [2000000]}
pip: [jax==0.4.33, jaxlib==0.4.33, numpy==2.1.3, scipy==1.14.1]
limits: {time: 60s}
metrics: {step_ns: 'step_ns=(\S+)'}
fail_if: {slow: step_ns > 20}
