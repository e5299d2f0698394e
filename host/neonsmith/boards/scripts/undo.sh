# undo FOLDER HOLDER: take back a switch of this holder's that was killed half-way, and then print "undone".
. ./switching.sh

{ read -r switcher && read -r shell && read -r earlier; } <"$1/.switching" && [ "$switcher" = "$2" ] || exit 0
kill_marked "restart-$shell-"
begin "$1" "$2" "" 0
grep -qsx "$shell" .switching && point_at "$earlier" && rm -f .switching && echo undone
