package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"

	"relayd/internal/relay"
	"relayd/internal/relay/config"
	"relayd/internal/settings"
)

// isService reports whether this is the relay as systemd starts it, with nobody at a terminal.
func isService(command *kong.Context) bool {
	return command.Command() == "serve" && os.Getenv("NOTIFY_SOCKET") != ""
}

// showRefusedSettings shows "Failed" on the LEDs if parseErr keeps the service from starting.
func showRefusedSettings(parseErr error, term *console) {
	refused, ok := errors.AsType[*kong.ParseError](parseErr)
	if !ok || refused.Context == nil || !isService(refused.Context) {
		return
	}
	path := cmp.Or(namedConfig(refused.Context), systemConfig)
	relay.ShowFailedStart(boardSettings(path), slog.New(slog.NewTextHandler(term.Err, nil)))
}

// maxSkippedLines bounds the work of boardSettings on a file that is not TOML at all.
const maxSkippedLines = 20

// boardSettings finds the LEDs in a settings file that may have mistakes, by skipping the lines that have them.
func boardSettings(path string) config.Board {
	text, _ := os.ReadFile(path) // With no file there is still the green LED.
	lines := bytes.Split(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\n"))
	var file struct {
		Sysfs string
		// A pin is a name or a number.
		LEDs struct {
			Status, Mesh, Activity any
			Onboard                bool
		}
	}
	file.LEDs.Onboard = true
	for range maxSkippedLines {
		mistake, ok := errors.AsType[*toml.DecodeError](toml.Unmarshal(bytes.Join(lines, []byte("\n")), &file))
		if !ok {
			break
		}
		number, _ := mistake.Position()
		lines[number-1] = nil
	}
	pin := func(value any) string {
		if value == nil {
			return ""
		}
		return fmt.Sprint(value)
	}
	return config.Board{
		StatusLED: pin(file.LEDs.Status), MeshLED: pin(file.LEDs.Mesh), ActivityLED: pin(file.LEDs.Activity), OnboardLED: file.LEDs.Onboard,
		Sysfs: cmp.Or(os.Getenv(settings.Variable("sysfs")), file.Sysfs, config.Default().Board.Sysfs),
	}
}
