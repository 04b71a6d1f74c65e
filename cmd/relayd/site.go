package main

type siteCommands struct{}
