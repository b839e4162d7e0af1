title: A length header that is wrong for one length (rebuilt from the report)
source: https://github.com/dandeliondeathray/DandelionWebSockets.jl/issues/14
command: python frame_length.py {n}
search: {n: 1..2**20}
patterns: {wrong: MISMATCH}
