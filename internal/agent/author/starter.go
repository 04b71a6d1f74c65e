package author

import (
	"cmp"
	"embed"
	"html"
	"strconv"
	"strings"

	"relayd/internal/agent/author/adapt"
	"relayd/internal/wire/did"
)

//go:embed starter
var starter embed.FS

// NewSite writes the starter site into dir, and replaces no file. name may be
// empty. The zero DID leaves [adapt.Placeholder], which publishing replaces.
func NewSite(dir string, id did.DID, name string) error {
	key := id.PublicKey()
	fill := strings.NewReplacer(
		"{{name}}", html.EscapeString(cmp.Or(strings.TrimSpace(name), "My site")),
		adapt.Placeholder, cmp.Or(id.String(), adapt.Placeholder),
		// Each key gets a colour of its own, from teal through blue to rose.
		"--hue: 260", "--hue: "+strconv.Itoa(170+(int(key[0])+90)%190),
	)
	children, err := starter.ReadDir("starter")
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	for _, child := range children {
		body, err := starter.ReadFile("starter/" + child.Name())
		if err != nil {
			return err
		}
		files[child.Name()] = []byte(fill.Replace(string(body)))
	}
	return writeNew(dir, files)
}
