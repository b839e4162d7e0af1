for flag; do case $flag in -DA|-DB) count=$((count + 1)); esac; done
test "${count:-0}" -lt 2
