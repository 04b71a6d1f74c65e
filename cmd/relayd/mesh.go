package main

type meshCommands struct{}
