# receive FILE BYTES: store the input as a file, and print its digest. Part of a file is not kept.
. ./common.sh

trap 'rm -f "$1"' EXIT
trap 'exit 1' HUP PIPE TERM
cat >"$1" || exit
[ $(($(wc -c <"$1"))) = "$2" ] || die "the upload was cut short"
digest <"$1" && trap - EXIT
