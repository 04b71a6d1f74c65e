package main

type visitCommands struct{}
