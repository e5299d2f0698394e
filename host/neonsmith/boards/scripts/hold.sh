# hold HOLDER LEASE_SECONDS: print "held" and lock the board until the input ends, or print "busy RIVAL".
# Each line of input renews the lease.
. ./lock.sh

trap 'exit 1' HUP PIPE TERM
if take_lock "${NEONSMITH_LOCK_FOLDER:-/tmp}" "$1" "$2"; then
    echo held
    while read -r _ && renew_lease; do :; done
else
    printf 'busy %s\n' "$rival"
fi
