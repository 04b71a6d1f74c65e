package main

type mailCommands struct{}
