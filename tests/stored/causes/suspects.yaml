command: sh flags.sh {flags}
suspects: {flags: [-O2, -DA, -g, -DB, -Wall]}
