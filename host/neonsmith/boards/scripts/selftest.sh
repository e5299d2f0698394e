# selftest FOLDER INPUTS OUTPUTS THREADS: run a version's program on its known inputs, and print the raw outputs.
cd "$1" || exit
inputs= outputs= files= count=0
while [ $count -lt "$2" ] || [ $count -lt "$3" ]; do
    [ $count -ge "$2" ] || inputs="$inputs --input selftest/input$count"
    [ $count -ge "$3" ] || outputs="$outputs --output selftest/output$count" files="$files selftest/output$count"
    count=$((count + 1))
done
mkdir -p selftest && ./run ${4:+--threads $4} $inputs $outputs && cat $files
