# What several scripts need.
export LC_ALL=C
unset CDPATH

die() { printf '%s\n' "$*" >&2; exit 1; }

# Print the name of the best checksum tool that the board has, then what it makes of the input.
# With none, the host gets the input itself to compare.
digest() {
    for tool in sha256sum sha1sum md5sum cat; do command -v $tool >/dev/null && break; done
    echo $tool
    $tool
}

# Print nothing if the size is unknown. A tmpfs or ramfs without a limit claims to have no blocks at all.
free_kib() {
    df -Pk "$1" 2>/dev/null | { read -r _; read -r _ size _ free _; [ "${size:-0}" = 0 ] || echo "$free"; }
}

# Only running a file tells a noexec mount for certain.
allows_programs() {
    true >"$1/.try$$" && chmod 700 "$1/.try$$" && "$1/.try$$"
    set -- "$1" $?
    rm -f "$1/.try$$"
    return "$2"
} 2>/dev/null
