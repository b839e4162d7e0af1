command: sh app.sh $(({rows} * {columns})) ${LIMIT:-65536}
search: {rows: 1..1000, columns: 1..1000}
patterns: {wrong: MISMATCH}
