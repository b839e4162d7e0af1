title: A parent waits for a child whose pipe is full
source: https://github.com/localstack/localstack/pull/1101
command: python pipe_wait.py {nbytes}
search: {nbytes: 1..1e6}
limits: {stall: 1s}
