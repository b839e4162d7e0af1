command: "{build}/app {n}"
build: cc app.c -o {build}/app
search: {n: 1000..60000}
effort: quick
