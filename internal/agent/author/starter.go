package author

import (
	"cmp"
	"embed"
	"html"
	"io/fs"
	"strconv"
	"strings"

	"relayd/internal/agent/author/adapt"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

//go:embed starter
var starter embed.FS

// starterFiles fills in the starter site. With the zero DID it keeps
// [adapt.Placeholder], which publishing replaces.
func starterFiles(id did.DID, name string) (map[string][]byte, error) {
	key := id.PublicKey()
	fill := strings.NewReplacer(
		"{{name}}", html.EscapeString(cmp.Or(strings.TrimSpace(name), "My site")),
		adapt.Placeholder, cmp.Or(id.String(), adapt.Placeholder),
		// Each key gets a colour of its own, from teal through blue to rose.
		"--hue: 260", "--hue: "+strconv.Itoa(170+(int(key[0])+90)%190),
	)
	children, err := starter.ReadDir("starter")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, child := range children {
		body, err := fs.ReadFile(starter, "starter/"+child.Name())
		if err != nil {
			return nil, err
		}
		files[child.Name()] = []byte(fill.Replace(string(body)))
	}
	return files, nil
}

// NewSite writes the starter site into dir, and replaces no file. id may be
// the zero DID, and name may be empty.
func NewSite(dir string, id did.DID, name string) error {
	files, err := starterFiles(id, name)
	if err != nil {
		return err
	}
	return writeNew(dir, files)
}

// StarterSite is the starter site as publishing it would send it.
func StarterSite(id did.DID, name string) (site.Content, error) {
	files, err := starterFiles(id, name)
	if err != nil {
		return site.Content{}, err
	}
	return adapt.Site(site.Content{Files: files}, adapt.Options{DID: id}).Content, nil
}
