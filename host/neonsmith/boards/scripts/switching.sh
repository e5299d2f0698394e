# Changes `current`. Once begun it runs to its end on the board, whatever becomes of the connection.
. ./deployment.sh
. ./lock.sh
. ./marked.sh

# begin FOLDER HOLDER RESTART SECONDS
begin() {
    trap : HUP PIPE
    restart=$3 seconds=$4
    cd "$1" && check_format || exit
    until take_lock "$PWD" "$2" $((2 * seconds + 120)); do sleep 0.$(($$ % 9 + 1)) 2>/dev/null || sleep 1; done
    before=$(current_version)
}

flush() { sync -f . 2>/dev/null || sync; }

# Moving a link into a folder replaces the one there in a single rename. `ln -sf` would remove it first.
point_at() {
    [ "$1" ] || { rm -f current; return; }
    mkdir -p .next && rm -f .next/current && ln -s "versions/$1" .next/current && flush &&
        mv -f .next/current ./ && flush
}

# The service may outlive the command, so it gets none of this connection's streams.
restart_service() {
    [ "$restart" ] || return 0
    rm -f "$1"
    NEONSMITH_COMMAND=restart-$$- sh -c "$restart" </dev/null >"$1" 2>&1 &
    command=$!
    read_clock
    deadline=$((now + seconds))
    while kill -0 $command && read_clock; do
        if [ "$now" -gt $deadline ]; then
            kill_marked restart-$$-
            failure="took more than $seconds s"
            return 1
        fi
        sleep 0.05 || sleep 1
    done 2>/dev/null
    wait $command || { failure="ended with status $?"; return 1; }
}

# switch_to VERSION: on failure, undo it and set `problem`. Meanwhile `.switching` holds what undo.sh needs.
switch_to() {
    printf '%s\n' "$holder" $$ "$before" >.switching && point_at "$1" || exit
    restart_service restart.log && { rm -f .switching; return 0; }
    problem="the restart command $failure ($(tail -n 3 restart.log | cut -c 1-80 | grep . || echo it said nothing))."
    point_at "$before" || exit
    if [ ! "$before" ]; then
        problem="$problem There is no earlier version, so none is current"
    elif restart_service recovery.log; then
        problem="$problem Rolled back to version $before"
    else
        problem="$problem Rolled back to version $before, but the command failed for that one too"
    fi
    rm -f .switching
    return 1
}
