package main

type applianceCommands struct {
	Setup       setupCommand       `cmd:"" help:"Configure this machine as a relay." example:"sudo relayd setup --domain relay.example.org --owner did:key:z6Mk…"`
	Status      statusCommand      `cmd:"" help:"Show how the running relay is." example:"sudo relayd status"`
	Doctor      doctorCommand      `cmd:"" help:"Find what is wrong with a relay, and what to do. It takes the settings of serve." example:"sudo relayd doctor"`
	BootFile    bootFileCommand    `cmd:"" hidden:"" help:"Apply the settings on an SD card's boot partition." example:"relayd boot-file /boot/firmware/relayd.txt"`
	ShowFailure showFailureCommand `cmd:"" hidden:"" help:"Show a failure on the LEDs until stopped." example:"relayd show-failure"`
	Complete    completeCommand    `cmd:"" hidden:"" help:"Complete a command line, for a shell." example:"complete -C 'relayd complete' relayd"`
}
