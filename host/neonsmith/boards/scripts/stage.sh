# stage FOLDER TOKEN FILE...: unpack the tar archive on the input, and print the digest of its files, as stored.
# The caller holds the lock on `incoming`, so whatever is there was left by a deployment that was cut short.
. ./deployment.sh

cd "$1" || exit
draft=$PWD/incoming/$2
shift 2
for leftover in incoming/*; do [ ! -e "$leftover" ] || discard "$leftover"; done
trap 'cd / && rm -rf "$draft"' EXIT
trap 'exit 1' HUP PIPE TERM
mkdir "$draft" && cd "$draft" && tar -xf - && touch -c -- "$@" || exit
cat -- "$@" | digest && trap - EXIT
