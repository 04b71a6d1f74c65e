package main

type relayCommands struct{}
