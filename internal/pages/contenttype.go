package pages

import (
	"path"
	"strings"
)

// mediaTypes is built in, so that a site is the same on every gateway whatever
// the host's own tables say.
var mediaTypes = map[string]string{
	".html": "text/html", ".htm": "text/html", ".xhtml": "application/xhtml+xml",
	".css": "text/css", ".js": "text/javascript", ".mjs": "text/javascript", ".cjs": "text/javascript",
	".json": "application/json", ".map": "application/json", ".jsonld": "application/ld+json",
	".geojson": "application/geo+json", ".webmanifest": "application/manifest+json",
	".xml": "application/xml", ".xsl": "application/xml", ".rss": "application/rss+xml", ".atom": "application/atom+xml",
	".txt": "text/plain", ".md": "text/markdown", ".csv": "text/csv", ".tsv": "text/tab-separated-values",
	".vtt": "text/vtt", ".ics": "text/calendar", ".vcf": "text/vcard",

	".svg": "image/svg+xml", ".png": "image/png", ".apng": "image/apng", ".jpg": "image/jpeg", ".jpeg": "image/jpeg",
	".gif": "image/gif", ".webp": "image/webp", ".avif": "image/avif", ".jxl": "image/jxl", ".heic": "image/heic",
	".ico": "image/x-icon", ".bmp": "image/bmp", ".tif": "image/tiff", ".tiff": "image/tiff",

	".woff": "font/woff", ".woff2": "font/woff2", ".ttf": "font/ttf", ".otf": "font/otf",
	".eot": "application/vnd.ms-fontobject",

	".mp3": "audio/mpeg", ".m4a": "audio/mp4", ".aac": "audio/aac", ".ogg": "audio/ogg", ".oga": "audio/ogg",
	".opus": "audio/ogg", ".wav": "audio/wav", ".flac": "audio/flac",
	".mp4": "video/mp4", ".m4v": "video/mp4", ".webm": "video/webm", ".ogv": "video/ogg", ".mov": "video/quicktime",

	".wasm": "application/wasm", ".pdf": "application/pdf", ".epub": "application/epub+zip",
	".zip": "application/zip", ".gz": "application/gzip", ".tar": "application/x-tar",
	".gltf": "model/gltf+json", ".glb": "model/gltf-binary",
}

// ContentType is the type that a file is sent with. text says that the file is
// UTF-8; any other gets no charset, so that its own declaration counts.
func ContentType(name string, text bool) string {
	mediaType, known := mediaTypes[strings.ToLower(path.Ext(name))]
	switch {
	case known && text:
		return mediaType + "; charset=utf-8"
	case known:
		return mediaType
	case text:
		return "text/plain; charset=utf-8"
	default:
		return "application/octet-stream"
	}
}
