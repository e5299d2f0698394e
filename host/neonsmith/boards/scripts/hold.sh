# hold FOLDER HOLDER LEASE_SECONDS: print "held" and keep a lock until the input ends, or print "busy RIVAL".
# Each line of input renews the lease. With an empty FOLDER it is the lock of the whole board.
. ./common.sh
. ./lock.sh

trap 'exit 1' HUP PIPE TERM
folder=${1:-${NEONSMITH_LOCK_FOLDER:-/tmp}}
[ "$1" ] || [ -w "$folder" ] || die "the lock cannot be kept in $folder. Set NEONSMITH_LOCK_FOLDER there to a writable folder"
if take_lock "$folder" "$2" "$3"; then
    echo held
    while read -r _ && renew_lease; do :; done
else
    printf 'busy %s\n' "$rival"
fi
