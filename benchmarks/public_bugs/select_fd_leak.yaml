title: Leaked descriptors outgrow select()
source: https://github.com/minrk/wurlitzer/issues/5
command: ulimit -n 4096; python select_fd_leak.py {steps}
search: {steps: 1..4000}
