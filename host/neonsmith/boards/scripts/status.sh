# status ROOT NAME: list the versions of a deployment, or of all if NAME is empty.
# Each is five fields that end with NUL: its deployment's folder, number, state, predecessor and manifest.
. ./deployment.sh

absolute "$1"
for folder in "$path"/*; do
    [ "${2:-${folder##*/}}" = "${folder##*/}" ] && grep -qs '^neonsmith-deployment ' "$folder/format" || continue
    cd "$folder" && check_format || exit
    current=$(current_version)
    for version in $(newest_first); do
        state=kept
        [ "$version" != "$current" ] || { is_whole "$version" && state=current || state=damaged; }
        printf '%s\000' "$PWD" "$version" $state "$(cat "versions/$version/.previous")" \
            "$(cat "versions/$version/manifest.json")"
    done
done
