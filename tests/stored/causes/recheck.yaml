command: sh app.sh {n}
search: {n: 1..1000}
