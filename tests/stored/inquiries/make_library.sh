# Makes the repository of commits.yaml, with the same hashes every time.
export GIT_AUTHOR_DATE=2026-01-01T00:00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00:00Z
git init -q -b main library && cd library || exit
number=0
for limit in 9999 9999 9999 '(' 9999 300 300 300 300; do
    number=$((number + 1))
    echo "limit=$limit # $number" > limit.sh
    git add limit.sh && git -c user.name=test -c user.email=test@example.invalid commit -qm "Change $number"
    [ $number != 1 ] || git tag v1
done
