# activate FOLDER HOLDER RESTART SECONDS TOKEN KEEP: make a staged version current, and print its number.
# When repeated, it only tells the outcome. It prints nothing if the staged version has been cleared away.
. ./switching.sh

begin "$@"
token=$5 keep=$6
for version in $(newest_first); do
    grep -qsx "$token" "versions/$version/.token" && echo "$version" && exit
done
grep -qsx "$token" .failed && die "$(tail -n +2 .failed)"
draft=incoming/$token
[ -d "$draft" ] || exit 0

version=$(($(newest_first | head -n 1) + 1))
echo "$token" >"$draft/.token" && echo "$before" >"$draft/.previous" && mv "$draft" "versions/$version" || exit
if ! switch_to "$version"; then
    discard "versions/$version"
    printf '%s\n' "$token" "$problem" >.failed
    die "$problem"
fi

kept=" " count=0
for old in "$version" $before $(newest_first); do
    case $kept in *" $old "*) continue ;; esac
    kept="$kept$old " count=$((count + 1))
    [ $count -le "$keep" ] || discard "versions/$old"
done
echo "$version"
