package main

// agentFlags choose the identity that a command acts as.
type agentFlags struct {
	Home string `key:"home" help:"Folder of your identities and mail." placeholder:"DIR"`
	As   string `key:"as" help:"Which of your identities to use." placeholder:"NAME"`
}
