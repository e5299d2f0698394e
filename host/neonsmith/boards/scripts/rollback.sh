# rollback FOLDER HOLDER RESTART SECONDS FROM TO: make another version current. When repeated, it changes nothing.
. ./switching.sh

begin "$@"
[ "$before" != "$6" ] || exit 0
[ "$before" = "$5" ] || die "someone has just made version $before current. Look at the status, and try again"
is_whole "$6" || die "version $6 is damaged, so nothing was changed. Choose another with --to, or deploy again"
switch_to "$6" || die "$problem"
