# Many boards have no flock, and in /tmp nobody can remove another's stale file. So each contender writes a ticket
# and then looks at the others: of two at once, at least one sees the other and withdraws.
# A ticket counts while its process lives and its lease runs, by the time since boot.

read_clock() { read -r now _ </proc/uptime && now=${now%.*}; }

renew_lease() {
    read_clock && [ -f "$ticket" ] && printf '%s %s %s %s\n' "$now" $((now + lease)) $$ "$holder" 1<>"$ticket"
}

# take_lock FOLDER HOLDER LEASE_SECONDS: hold a lock until this shell ends, or fail and set `rival`.
take_lock() {
    holder=$2 lease=$3
    ticket=$(mktemp "$1/.neonsmith-lock.XXXXXX") || exit
    trap 'rm -f "$ticket"' EXIT
    chmod 644 "$ticket" && renew_lease || exit
    for other in "$1"/.neonsmith-lock.*; do
        [ "$other" != "$ticket" ] && [ -f "$other" ] && read -r since until pid rival <"$other" || continue
        read_clock
        if [ -d "/proc/$pid" ] && [ "$since" -le "$now" ] && [ "$now" -le "$until" ]; then
            rm -f "$ticket"
            return 1
        fi
        rm -f "$other"
    done 2>/dev/null
    return 0
}
