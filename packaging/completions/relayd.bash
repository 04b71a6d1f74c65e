# shellcheck shell=bash
complete -o default -C 'relayd complete' relayd
