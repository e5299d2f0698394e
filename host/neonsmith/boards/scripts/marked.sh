# kill_marked MARKER: end every process that descends from a command which was started with that marker.
kill_marked() {
    for environment in $(grep -ls "NEONSMITH_COMMAND=$1" /proc/[0-9]*/environ); do
        process=${environment%/environ}
        kill -KILL "${process#/proc/}"
    done
}
