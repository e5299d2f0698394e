# publish DRAFT ENTRY: a rename is atomic, so other runs see the whole of an entry or nothing.
chmod 700 "$1" && mv -f "$1" "$2"
