#!/usr/bin/env bash
# Runs the Slurm and GNU parallel examples of docs/experiments.md, as they are written there, on a
# one-node Slurm that listens on the loopback address and ends with this script.
#
#     tests/slurm.sh target/release/onecycle [grid] [predict]
#
# It needs Debian's slurmctld, slurmd, slurm-client, munge and parallel. The system's own Slurm
# and its config are left alone. After a failure, the scratch folder stays for its logs.
set -euo pipefail

binary=$(realpath "${1:?name the onecycle binary}")
shift
(($#)) || set -- grid predict
docs=$(realpath "$(dirname "$0")/../docs/experiments.md")
scratch=$(mktemp -d)
daemons=()
export PATH=$scratch/bin:$PATH:/usr/sbin
export SLURM_CONF=$scratch/slurm/slurm.conf PARALLEL_HOME=$scratch/parallel-home
export XDG_CACHE_HOME=$scratch/cache HF_HUB_OFFLINE=1 CUDA_VISIBLE_DEVICES=
# The examples assume a machine with room for all four shards.
export PARALLEL='--jobs 4'

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Repeats a command until it succeeds, for up to ten minutes.
await() {
  local deadline=$((SECONDS + 600))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.05
  done
}

# Prints the Nth block of code under a heading of the docs.
example() {
  awk -v heading="### $1" -v wanted="$2" '
    /^```/ { is_code = !is_code; blocks += is_code && is_section; next }
    !is_code && /^#/ { is_section = $0 == heading }
    is_code && is_section && blocks == wanted { print; is_found = 1 }
    END { exit !is_found }
  ' "$docs" || fail "the docs have no example $2 under \"$1\""
}

start_slurm() {
  local folder=$scratch/slurm host port=16817
  host=$(hostname -s)
  # Slurm can be told to listen only on the address of the host's name.
  local address
  address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }')
  [[ $address == 127.* ]] || fail "$(hostname) is $address, and not a loopback address"
  [[ -z $(ss -Hltn "sport = :$port or sport = :$((port + 1))") ]] || fail "port $port or the next is taken"

  mkdir -p "$folder"/{state,spool}
  cat >"$SLURM_CONF" <<CONF
ClusterName=onecycle
SlurmctldHost=$host($address)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
# The node claims the cores that the examples ask for.
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=$address CPUs=32
PartitionName=all Nodes=ALL Default=YES
CONF
  mungekey --create --keyfile "$folder/munge.key"
  # Without --force, munged refuses a socket in a folder that only we can enter.
  munged --foreground --force --socket "$folder/munge.socket" --key-file "$folder/munge.key" \
    --pid-file "$folder/munged.pid" --seed-file "$folder/munged.seed" &>"$folder/munged.log" &
  daemons+=($!)
  await test -S "$folder/munge.socket"
  for daemon in slurmctld slurmd; do
    "$daemon" -D &>"$folder/$daemon.log" &
    daemons+=($!)
  done
  await node_is_idle
}

node_is_idle() { [[ $(sinfo --noheader --format %T) == idle ]]; }

queue_is_empty() {
  # Each look is a request to Slurm.
  sleep 0.5
  [[ -z $(squeue --noheader) ]]
}

clean_up() {
  local status=$?
  if ((${#daemons[@]} == 3)) && scancel --me 2>/dev/null; then
    (await queue_is_empty) || true
  fi
  for ((i = ${#daemons[@]} - 1; i >= 0; i--)); do
    kill "${daemons[i]}" 2>/dev/null || continue
    wait "${daemons[i]}" || true
  done
  if ((status == 0)); then rm -rf "$scratch"; else echo "The logs are in $scratch" >&2; fi
}

# The `onecycle` that the examples find. It keeps to one thread, and leaves each shard's process id
# and messages in the current folder.
write_wrapper() {
  mkdir "$scratch/bin"
  export ONECYCLE_UNDER_TEST=$binary
  cat >"$scratch/bin/onecycle" <<'WRAPPER'
#!/bin/bash
arguments=() shard=all
while (($#)); do
  [[ $1 == --shard ]] && shard=${2%/*}
  if [[ $1 == --threads ]]; then shift; else arguments+=("$1"); fi
  shift
done
echo $$ >"shard-$shard.pid"
exec "$ONECYCLE_UNDER_TEST" "${arguments[@]}" --threads 1 2>>"shard-$shard.log"
WRAPPER
  chmod +x "$scratch/bin/onecycle"
}

# Two classes of noise, one darker than the other.
draw_photos() {
  mkdir -p "$scratch"/photos/{dark,light}
  awk -v root="$scratch/photos" 'BEGIN {
    srand(1)
    for (image = 0; image < 42; image++) {
      file = sprintf("%s/%s/%02d.ppm", root, image % 2 ? "light" : "dark", image)
      print "P3 16 16 255" > file
      for (value = 0; value < 3 * 16 * 16; value++) print int(rand() * 200) + image % 2 * 50 > file
      close(file)
    }
  }'
}

# Goes to a new folder with what the examples take for granted.
enter() {
  echo "== $1"
  mkdir "$scratch/$1"
  cd "$scratch/$1"
  ln -s ../photos photos
  cat >pets.toml <<CONFIG
data = { root = "$scratch/photos", task = "single-label", source = "folders" }
images = { size = 32 }
model = { arch = "resnet18", weights = "none", layers = 1 }
# Only a signal causes a checkpoint.
train = { batch_size = 8, freeze_epochs = 0, epochs = 40, lr = 1e-3, checkpoint_seconds = 3600 }
CONFIG
}

# Notes the run whose lock a shard holds, and succeeds once that run has finished an epoch.
is_training() {
  [[ -s shard-$1.pid ]] || return
  find "/proc/$(<"shard-$1.pid")/fd" -lname '*/.lock' -printf '%l' >"shard-$1.lock"
  [[ -s shard-$1.lock && -e $(dirname "$(<"shard-$1.lock")")/history.csv ]]
}

# Holds a shard still within its first run, so that it is unfinished however fast the machine is.
pause_shard() {
  await is_training "$1"
  kill -STOP "$(<"shard-$1.pid")"
}

# Prints the checkpoint of the run in which a shard was held.
checkpoint_of() {
  echo "$(dirname "$(<"shard-$1.lock")")/checkpoint.safetensors"
}

count_models() { find sweep -name model.safetensors | wc -l; }

expect_resumed() {
  grep -q ', resumed in ' "shard-$1.log" || fail "shard $1 did not resume its run"
  (($(count_models) == 20)) || fail "$(count_models) of 20 runs are finished"
}

grid_under_slurm() {
  enter grid-slurm
  example "A grid under Slurm" 1 >grid.sh
  local job
  job=$(sbatch --parsable grid.sh)
  # Slurm wakes a job that it ends.
  pause_shard 3
  scontrol update JobId="${job}_3" TimeLimit=1
  await queue_is_empty
  scontrol show job "${job}_3" | grep -q JobState=TIMEOUT || fail "shard 3 did not time out"
  [[ -s $(checkpoint_of 3) ]] || fail "shard 3 left no checkpoint at its time limit"
  (($(count_models) == 15)) || fail "the other shards finished $(count_models) runs, and not 15"

  example "A grid under Slurm" 2 | bash -e
  await queue_is_empty
  expect_resumed 3
}

grid_under_parallel() {
  enter grid-parallel
  example "A grid under GNU parallel" 1 >grid.sh
  bash -e grid.sh &>stopped.log &
  local shell=$!
  pause_shard 1
  # To parallel, this shard takes two seconds for its checkpoint.
  kill -TERM "$(pgrep --parent "$shell")"
  sleep 2
  kill -CONT "$(<shard-1.pid)" || fail "parallel killed shard 1 before its checkpoint"
  wait "$shell" || true
  [[ -s $(checkpoint_of 1) ]] || fail "shard 1 left no checkpoint when parallel was stopped"

  bash -e grid.sh >resumed.log
  expect_resumed 1
}

check_grid() {
  grid_under_slurm
  grid_under_parallel
  for model in sweep/*/model.safetensors; do
    cmp "$model" "../grid-slurm/$model" || fail "an interruption changed $model"
  done
}

# Prints each path that `embed` gave, with the bytes of its row.
feature_rows() {
  local start size
  start=$((10 + $(od -An -tu2 -j8 -N2 "$1.npy")))
  size=$((($(stat -c %s "$1.npy") - start) / $(wc -l <"$1.txt")))
  od -An -v -tx4 -j "$start" -w"$size" "$1.npy" | paste "$1.txt" -
}

expect_unsharded_result() {
  example "Predicting under Slurm" 2 | bash -e
  cmp <(sort predictions.csv) <(sort ../unsharded/predictions.csv) || fail "the predictions differ"
  for shard in 1 2 3 4; do feature_rows "features-$shard"; done | sort >features.rows
  cmp features.rows ../unsharded/features.rows || fail "the features differ"
}

check_predict() {
  enter unsharded
  onecycle train --config pets.toml >/dev/null
  onecycle predict photos/ --run runs/pets-1 >predictions.csv
  onecycle embed photos/ --run runs/pets-1 --out features.npy >features.txt
  feature_rows features | sort >features.rows
  (($(wc -l <features.rows) == 42)) || fail "embed did not give a row for each of the 42 photos"

  # With caches of their own, the shards cannot just read what was computed above.
  enter predict-slurm
  cp -r ../unsharded/runs .
  example "Predicting under Slurm" 1 | XDG_CACHE_HOME=$PWD/cache sbatch --wait
  expect_unsharded_result

  enter predict-parallel
  cp -r ../unsharded/runs .
  example "Predicting under GNU parallel" 1 | XDG_CACHE_HOME=$PWD/cache bash -e
  expect_unsharded_result
}

trap clean_up EXIT
write_wrapper
draw_photos
start_slurm
for part in "$@"; do "check_$part"; done
echo "All examples passed."
