#!/bin/sh
# Reads lines from clarvisd: "+ TREE GROUP" lists a process group, "! TREE COMMAND" gives a command
# that stops the tree's container, and "- TREE" forgets both. The input ends when clarvisd does,
# however it ends, and whatever is still listed is then stopped.
#
# On Linux, $MARKS is a pattern for the marks of the daemon's servers: see platform/tree_mark.rs.

trap '' HUP INT QUIT TERM
listed=' '
while read -r sign tree rest; do
    if [ "$sign" = ! ]; then
        eval "cleanup_$tree=\$rest"
        continue
    fi
    case $listed in
        *" $tree:"*)
            after=${listed#*" $tree:"}
            listed="${listed%%" $tree:"*} ${after#* }"
            ;;
    esac
    if [ "$sign" = + ]; then listed="$listed$tree:$rest "; else unset "cleanup_$tree"; fi
done

for entry in $listed; do
    eval "cleanup=\${cleanup_${entry%:*}:-}"
    if [ -n "$cleanup" ]; then eval "$cleanup" & fi
done

marked() {
    if [ -n "$MARKS" ]; then grep -ls "^Max file locks  *$MARKS " /proc/[0-9]*/limits; fi
}

signal() {
    alive=
    for entry in $listed; do
        if kill -s "$1" -- "-${entry#*:}"; then alive="$alive $entry"; fi
    done
    listed=$alive
    for file in $(marked); do
        file=${file#/proc/}
        if kill -s "$1" "${file%/limits}"; then alive=yes; fi
    done
    [ -n "$alive" ]
}
PATH=$PATH:/usr/bin:/bin
signal TERM && signal CONT && { sleep 1; signal KILL; }
