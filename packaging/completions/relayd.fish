complete -c relayd -a '(env COMP_LINE=(commandline -cp) relayd complete)'
