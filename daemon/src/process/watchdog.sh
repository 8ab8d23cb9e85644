#!/bin/sh
# Reads "+ TICKET GROUP" and "- TICKET" lines from clarvisd. The input ends when clarvisd does,
# however it ends, and the process groups that are still listed are then stopped.

trap '' HUP INT QUIT TERM
listed=' '
while read -r sign ticket group; do
    case $listed in
        *" $ticket:"*)
            after=${listed#*" $ticket:"}
            listed="${listed%%" $ticket:"*} ${after#* }"
            ;;
    esac
    if [ "$sign" = + ]; then listed="$listed$ticket:$group "; fi
done

signal() {
    alive=
    for entry in $listed; do
        if kill -s "$1" -- "-${entry#*:}"; then alive="$alive $entry"; fi
    done
    listed=$alive
    [ -n "$listed" ]
}
signal TERM && signal CONT && { command -p sleep 1 || sleep 1; signal KILL; }
