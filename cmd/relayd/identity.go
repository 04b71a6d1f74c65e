package main

type identityCommands struct{}
