package ui

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"relayd/internal/pages"
	"relayd/internal/relay/httpd"
)

//go:embed assets
var assetFiles embed.FS

// assets maps the path of each embedded file to its response, which is made at
// its first request.
var assets = sync.OnceValue(func() map[string]func() *pages.Asset {
	byPath := map[string]func() *pages.Asset{}
	_ = fs.WalkDir(assetFiles, "assets", func(name string, entry fs.DirEntry, _ error) error { // Embedded files can always be read.
		if !entry.IsDir() {
			byPath[pages.ScriptPrefix+strings.TrimPrefix(name, "assets/")] = sync.OnceValue(func() *pages.Asset {
				body, _ := assetFiles.ReadFile(name)
				return pages.NewAsset(body)
			})
		}
		return nil
	})
	return byPath
})

// serveAsset has the browser revalidate each file, so that it never mixes the
// modules of two releases.
func serveAsset(w http.ResponseWriter, r *http.Request) error {
	asset, found := assets()[r.URL.Path]
	if !found {
		return httpd.NotFound(w, r)
	}
	pages.UnderPath.SetHeaders(w.Header(), r)
	w.Header().Set("Cache-Control", "no-cache")
	asset().Serve(w, r)
	return nil
}
