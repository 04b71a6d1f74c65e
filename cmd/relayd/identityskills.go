package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"relayd/internal/wire/card"
)

// parseSkills reads each "NAME" or "NAME: DESCRIPTION". An empty one adds nothing.
func parseSkills(typed []string) (skills []card.Skill, err error) {
	for _, text := range typed {
		if strings.TrimSpace(text) == "" {
			continue
		}
		name, description, _ := strings.Cut(text, ":")
		name, description = strings.TrimSpace(name), strings.TrimSpace(description)
		id := strings.Join(strings.FieldsFunc(card.Fold(name), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M, unicode.N) }), "-")
		switch {
		case id == "":
			return nil, fmt.Errorf("--skill %q has no name; write it as 'Repairs: we mend bicycles'", text)
		case slices.ContainsFunc(skills, func(s card.Skill) bool { return s.ID == id }):
			return nil, fmt.Errorf("--skill: two skills are named %q; give each a name of its own", name)
		case description == "":
			description = name // A2A requires one.
		}
		skills = append(skills, card.Skill{ID: id, Name: name, Description: description})
	}
	return skills, nil
}
