command: test {mode} = safe || sh app.sh $(({rows} * {columns})) ${LIMIT:-65536}
shrink: {rows: 1..1000, columns: 1..500, mode: [safe, fast]}
patterns: {wrong: MISMATCH}
