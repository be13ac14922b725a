#!/usr/bin/env bash
# A study as two submissions, for sites that allow no long-lived driver: a job array that shares out the
# participant level, then one job for the group level, which also does whatever the array left undone.
#
#   workflows/slurm_array.sh BIDS_DIR OUT_DIR [options of adsig run, but not --participant-label]
#
# Run it where adsig is on the PATH. sbatch reads SBATCH_PARTITION, SBATCH_ACCOUNT and SBATCH_QOS by itself.
set -euo pipefail

: "${TASKS:=100}" "${TASK_MEMORY:=4G}" "${TASK_TIME:=4:00:00}"
: "${GROUP_CPUS:=8}" "${GROUP_MEMORY:=16G}" "${GROUP_TIME:=12:00:00}"

# sbatch runs this same file for each step.
case ${1-} in
--participant-step)
    mapfile -t people < <(awk -v task="$SLURM_ARRAY_TASK_ID" -v tasks="$3" '(NR - 1) % tasks == task' "$2")
    exec adsig run "$4" "$5" participant "${@:6}" --plugin Linear --participant-label "${people[@]}"
    ;;
--group-step)
    exec adsig run "$2" "$3" group "${@:4}" --plugin MultiProc
    ;;
esac

bids=${1:?usage: $0 BIDS_DIR OUT_DIR [options]} out=${2:?usage: $0 BIDS_DIR OUT_DIR [options]}
people=$(cd "$bids" && find -H sub-* \( -name '*_T1w.nii*' -o -name '*_dwi*.nii*' -o -name '*_pet.nii*' \) |
    cut -d/ -f1 | sort -u)
[[ $people ]] || { echo "$bids has no scans" >&2; exit 2; }
count=$(wc -l <<<"$people")
tasks=$((count < TASKS ? count : TASKS))
mkdir -p "$out/work/logs"
logs=$(mktemp -d "$out/work/logs/array-XXXXXX")
echo "$people" >"$logs/people.txt"

array=$(sbatch --parsable --job-name=adsig-participant --array="0-$((tasks - 1))" --cpus-per-task=1 \
    --mem="$TASK_MEMORY" --time="$TASK_TIME" --output="${logs//%/%%}/participant-%a.log" \
    "$0" --participant-step "$logs/people.txt" "$tasks" "$@")
array=${array%%;*}
group=$(sbatch --parsable --job-name=adsig-group --dependency="afterany:$array" --cpus-per-task="$GROUP_CPUS" \
    --mem="$GROUP_MEMORY" --time="$GROUP_TIME" --output="${logs//%/%%}/group.log" \
    "$0" --group-step "$@") || { scancel "$array"; exit 2; }
echo "Job $array preprocesses $count people in $tasks tasks; then job ${group%%;*} runs the study."
echo "The outcome will be in $logs/group.log"
