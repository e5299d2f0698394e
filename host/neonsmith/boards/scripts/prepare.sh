# prepare ROOT NAME: make a deployment's folder, and print its path.
. ./deployment.sh

absolute "$1"
mkdir -p "$path/$2" && cd "$path/$2" || exit
if [ ! -s format ]; then
    # Another deployment may be making it at this moment, and writes the format first.
    ls | grep -qv '^format$' && [ ! -s format ] && die "$PWD holds other files. Choose another name or folder"
    echo "$FORMAT" >.format.$$ && mv -f .format.$$ format || exit
fi
check_format
mkdir -p versions incoming || exit
allows_programs incoming || die "programs may not run in $PWD (it is mounted noexec, or read-only). Choose another --folder"
printf %s "$PWD"
