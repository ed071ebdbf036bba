#!/usr/bin/env bash
# Runs the commands of docs/walk.md as they are written there, in a scratch folder and with the
# `onecycle` on the PATH. It downloads DINOv2-small unless the weights are cached.
set -euo pipefail

walk=$(realpath "$(dirname "$0")/../docs/walk.md")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
# A store of features from an earlier walk would keep the network from running at all.
export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}
export XDG_CACHE_HOME=$scratch/cache

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

awk '/^```/ { is_shell = $0 == "```sh"; next } is_shell' "$walk" >commands.sh
bash -euvo pipefail commands.sh || fail "a command of the walk failed"

for result in runs/photos-{1,2}/report.html predictions.csv answers.csv sorter.onnx; do
  [[ -s $result ]] || fail "the walk left no $result"
done
cmp predictions.csv answers.csv || fail "the copy of the model answers differently"

photos=$(find new-photos -type f | wc -l)
sorted=$(find sorted -type f | wc -l)
((sorted == photos)) || fail "$sorted of $photos new photos were sorted"

# The demo's table has the true class of each new photo.
right=$(awk -F, '
  NR == FNR { class["new-photos/" $1] = $2; next }
  $1 in class && class[$1] == $2 { right++ }
  END { print right + 0 }
' demo-data/train.csv predictions.csv)
((right > 0 && right * 10 >= photos * 9)) || fail "only $right of $photos new photos got their class"
echo "The walk passed, and $right of $photos new photos got their class."
