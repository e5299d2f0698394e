# hold FOLDER HOLDER LEASE_SECONDS: print "held" and keep a lock until the input ends, or print "busy RIVAL".
# Each line of input renews the lease. With an empty FOLDER it is the lock of the whole board.
. ./lock.sh

trap 'exit 1' HUP PIPE TERM
if take_lock "${1:-${NEONSMITH_LOCK_FOLDER:-/tmp}}" "$2" "$3"; then
    echo held
    while read -r _ && renew_lease; do :; done
else
    printf 'busy %s\n' "$rival"
fi
