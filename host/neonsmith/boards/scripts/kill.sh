# kill PID MARKER: end a command's shell, and all that it started. dropbear may give them no process group.
. ./marked.sh

kill -KILL "-$1" "$1"
kill_marked "$2"
