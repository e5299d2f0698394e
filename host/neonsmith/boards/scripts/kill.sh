# kill PID MARKER: end a command's shell, and all that it started.
# dropbear may give a command no process group of its own, so they are also known by the marker in their environment.
kill -KILL "-$1" "$1"
for environment in $(grep -ls "NEONSMITH_COMMAND=$2" /proc/[0-9]*/environ); do
    process=${environment%/environ}
    kill -KILL "${process#/proc/}"
done
