package main

type applianceCommands struct{}
