#compdef relayd
local -a found
found=(${(f)"$(COMP_LINE="${words[1,CURRENT]}" relayd complete)"})
compadd -a found || _files
