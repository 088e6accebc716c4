#!/bin/bash
# Namespaces and cgroups in which a node can run without touching the machine.
#   sandbox.sh run FOLDER              holds them until stdin closes, then removes them and FOLDER
#   sandbox.sh enter FOLDER COMMAND... runs COMMAND inside
# FOLDER/cgroups has a line for each hierarchy: where it is mounted, and the cgroup to go below.
set -euo pipefail
step=$1 folder=$2
shift 2

mounts=() parents=()
while read -r mount parent; do mounts+=("$mount") parents+=("$parent"); done <"$folder/cgroups"

# A cgroup is named after the process that will remove it.
own() { echo "$1/certrotor-node-$(<"$folder/owner")"; }
join() { for parent in "${parents[@]}"; do echo 0 >"$(own "$parent")$1/cgroup.procs"; done; }
remove() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} + 2>/dev/null; }

# The kernel empties the cgroups a moment after the namespace's first process has ended.
clean_up() {
  for parent in "${parents[@]}"; do
    for _ in {1..300}; do remove "$(own "$parent")" && break || sleep 0.1; done
  done
  rm -rf "$folder"
}

run() {
  echo $$ >"$folder/owner"
  trap '' HUP INT PIPE TERM
  trap clean_up EXIT
  for parent in "${parents[@]}"; do
    # Left by a sandbox whose owner was itself killed, and whose number may now be ours.
    remove "$(own "$parent")"
    for old in "$parent"/certrotor-node-*; do [[ -d /proc/${old##*-} ]] || remove "$old" || true; done
    for cgroup in "$(own "$parent")" "$(own "$parent")/system"; do
      mkdir "$cgroup"
      # In v1 a new cpuset is empty, and takes no process.
      if [[ -e $cgroup/cpuset.mems && -e $cgroup/tasks ]]; then
        for file in cpuset.{cpus,mems}; do cat "$cgroup/../$file" >"$cgroup/$file"; done
      fi
    done
  done
  (join '' && exec unshare --cgroup "$BASH" "$0" isolate "$folder")
}

# In v2 a cgroup that hands controllers down holds no process, so ours go one level below the root.
isolate() {
  join /system
  exec unshare --net --mount --pid --ipc --uts --fork --kill-child "$BASH" "$0" init "$folder"
}

show_own_cgroups() {
  local sys=$folder/sys
  mkdir "$sys"
  mount -t sysfs -o ro sysfs "$sys"
  if [[ ${mounts[0]} != /sys/fs/cgroup ]]; then
    mount -t tmpfs tmpfs "$sys/fs/cgroup"
    find /sys/fs/cgroup -maxdepth 1 -type l -exec cp -P {} "$sys/fs/cgroup" \;
  fi
  for i in "${!mounts[@]}"; do
    mkdir -p "$folder${mounts[i]}"
    mount --bind "$(own "${parents[i]}")" "$folder${mounts[i]}"
  done
  umount --lazy /sys
  mount --move "$sys" /sys
}

protect_files() {
  # A mount that another one hides cannot be changed, nor written to.
  findmnt --list --noheadings --output TARGET | while read -r target; do
    [[ $target == /proc* || $target == /sys* ]] || mount -o remount,bind,ro "$target" 2>/dev/null || true
  done
  mount --bind "$folder" "$folder"
  mount -o remount,bind,rw "$folder"
}

# Only the network's belong to the namespace. The kubelet reads the values that it wants from files.
protect_sysctls() {
  for group in /proc/sys/* /proc/{sysrq-trigger,irq,bus}; do
    [[ $group == */net || ! -e $group ]] || mount --bind -o ro "$group" "$group"
  done
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

# The namespace's first process. When it ends, the kernel ends every other.
init() {
  local outer_pid
  read -r outer_pid _ </proc/self/stat
  mount -t proc proc /proc
  protect_files
  for path in /dev/shm /run /var/{cache,lib,log}; do mount -t tmpfs tmpfs "$path"; done
  show_own_cgroups
  protect_sysctls
  # The kubelet needs shared mounts. unshare has cut them off from the machine's already.
  mount --make-rshared /
  echo "$outer_pid" >"$folder/pid"
  read -r _ || true
}

enter() {
  join /system
  # nsenter forks, and the command must end when it is killed.
  exec nsenter --target "$(<"$folder/pid")" --net --mount --pid --ipc --uts --cgroup -- \
    setpriv --pdeathsig KILL "$@"
}

case $step in run | isolate | init | enter) "$step" "$@" ;; *) exit 2 ;; esac
