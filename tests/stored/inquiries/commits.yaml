build: sh -n {checkout}/limit.sh && cp {checkout}/limit.sh {build}
command: . {build}/limit.sh; sh app.sh {n} $limit
search:
  commit: {git: library, range: v1..main}
  n: 1..4096
patterns: {wrong: MISMATCH}
