#!/bin/sh
# One detached job on a TPU worker: `start ID COMMAND...`, `status`, `logs LINES` or `stop`.
# gcloud repeats a command whose connection dropped, so each of these may be repeated.
set -eu
job=$HOME/tpuml-job
mkdir -p "$job"
exec 9>>"$job/lock" # the job holds it for as long as it lives

is_running() { ! flock --wait "${1:-1}" 9; }
say() { echo "$(hostname): $*"; }
stored() { cat "$job/$1" 2>/dev/null || true; }

start() {
  id=$1
  shift
  if [ "$(stored id)" = "$id" ]; then
    say "started"
  elif ! is_running; then
    rm -f "$job/status"
    echo "$*" >"$job/command"
    echo "$(date): $*" >>"$job/log"
    trap '' HUP
    setsid sh -c 'trap : TERM; "$@"; echo $? >"$0"' "$job/status" "$@" >>"$job/log" 2>&1 </dev/null &
    echo $! >"$job/group"
    echo "$id" >"$job/id"
    say "started"
  elif [ "$(stored command)" = "$*" ]; then
    say "already running"
  else
    say "busy with \`$(stored command)\`; wait for it, or run \`make tpu-stop\`"
    exit 1
  fi
}

status() {
  if is_running; then
    state=running
  else
    case $(stored status) in
      0) state=finished ;;
      143) state=stopped ;;
      '') state="no job" ;;
      *) state="failed with status $(stored status)" ;;
    esac
  fi
  say "$state; $(tail -n 1 "$job/log" 2>/dev/null)"
}

logs() {
  touch "$job/log"
  tail -n "$1" "$job/log" | while IFS= read -r line; do say "$line"; done
}

# The trainer finishes its step and saves it.
stop() {
  if is_running; then
    kill -s TERM -- "-$(stored group)" || true
    if is_running 300; then
      say "still running after five minutes"
      exit 1
    fi
  fi
  status
}

"$@"
