# The remote end of a link: it runs the command "$@", and sees to it that nothing outlives the link.
# Set before this: $mark, $folder, $beat in seconds, the number of $beats that may be missed, and
# `set_variables`, which exports the command's variables.

say() { printf '%s %s\n' "$mark" "$*"; }
refuse() { say "$@"; exit 1; }

# Each line is a piece of the command's input. An empty one only shows that the link holds.
relay() {
  LC_ALL=C
  while IFS= read -r piece; do
    kill -s USR1 "$keeper"
    printf %b "$piece"
  done
}

# pid:parent:group of every live process.
processes() {
  if [ -r /proc/self/stat ]; then
    for file in /proc/[0-9]*/stat; do
      stat=
      while read -r line; do stat="$stat$line"; done <"$file"
      set -- ${stat##*) }
      [ "${1:-Z}" = Z ] || echo "${stat%% *}:$2:$3"
    done
  else
    ps -A -o pid= -o ppid= -o pgid= -o stat= | while read -r pid parent group state; do
      case $state in Z*) ;; *) echo "$pid:$parent:$group" ;; esac
    done
  fi
}

# Sets $left to what descends from this shell or carries its mark. Fails if that is nothing.
gather() {
  tree=" $$ $self $left "
  for file in $(grep -l "DROVER_LINK=$mark" /proc/[0-9]*/environ); do
    file=${file#/proc/}
    tree="$tree${file%/*} "
  done
  rows=$(processes) grown=yes
  while [ "$grown" ]; do
    grown= left=
    for row in $rows; do
      pid=${row%%:*} parent=${row#*:}
      case $pid in "$$" | "$self") continue ;; esac
      case $tree in
        *" $pid "*) kill -s 0 "$pid" && left="$left $pid" ;;
        *" ${parent%:*} "* | *" ${row##*:} "*) tree="$tree$pid " grown=yes ;;
      esac
    done
  done
  [ "$left" ]
}

# KILL is repeated, because a process may fork between being listed and being signalled.
sweep() {
  left=
  gather && kill -s TERM $left
  for pause in 0.1 1; do
    gather || return 0
    sleep $pause
  done
  for round in 1 2 3 4 5 6 7 8 9 10; do
    gather || return 0
    kill -s KILL $left
  done
  return 1
}

# Waits until the command exits, the link closes or falls silent, or the machine is taken back.
keep() {
  missed=0 end=
  trap 'missed=0' USR1
  trap 'end=${end:-done}' USR2
  trap 'end=${end:-cut}' HUP TERM
  self=$(exec /bin/sh -c 'echo $PPID')
  until [ "$end" ]; do
    sleep "$beat" &
    while [ -z "$end" ] && kill -s 0 $!; do wait $!; done
    [ $((missed += 1)) -lt "$beats" ] || end=${end:-cut}
  done
  sweep && say "$end" >&3
}

for tool in grep sleep; do
  command -v $tool >/dev/null || refuse no-tool $tool
done
cd "$folder" 2>/dev/null || refuse no-folder
(set_variables; command -v -- "$1" >/dev/null) || refuse no-program
say started

exec 3>&2 2>/dev/null
trap '' USR1 USR2
keep &
keeper=$!
trap - USR1 USR2
trap : HUP TERM
# Apart from the keeper, which a full pipe must not hold up.
while sleep "$beat"; do say alive >&3; done &

# In the foreground, since a shell has its background commands ignore SIGINT.
{
  relay
  exec >&-
  sleep 2
  kill -s TERM "$keeper"
} | {
  (export DROVER_LINK="$mark"; set_variables; exec "$@" 2>&3 3>&-)
  say exited $? >&3
  # Again and again, as the keeper may not be listening yet.
  while kill -s USR2 "$keeper"; do sleep 1; done
}
while kill -s 0 "$keeper"; do wait "$keeper"; done
exit 0
