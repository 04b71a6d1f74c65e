package wiretest

import (
	"archive/tar"
	"bytes"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"

	"relayd/internal/testkit"
	"relayd/internal/wire/api"
	"relayd/internal/wire/did"
	"relayd/internal/wire/site"
)

// Tar packs the first of hashes, as many as fit one upload.
func (b Blobs) Tar(t testing.TB, hashes ...site.Hash) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, hash := range hashes {
		const headersAndPadding = 4 << 10
		if out.Len()+len(b[hash])+headersAndPadding > api.MaxBlobUpload {
			break
		}
		testkit.Must(t, archive.WriteHeader(&tar.Header{Name: hash.String(), Size: int64(len(b[hash])), Mode: 0o600}))
		_, err := archive.Write(b[hash])
		testkit.Must(t, err)
	}
	testkit.Must(t, archive.Close())
	return out.Bytes()
}

// Missing returns the blobs that a 409 asks for.
func Missing(t testing.TB, resp testkit.Response) []site.Hash {
	t.Helper()
	var refusal api.Error
	testkit.Must(t, json.Unmarshal([]byte(resp.Want(t, http.StatusConflict).Body), &refusal))
	return refusal.Missing
}

// Upload posts a manifest and then the blobs that the relay asks for. It returns
// the last response.
func Upload(t testing.TB, relayURL string, m *site.Manifest, blobs Blobs) testkit.Response {
	t.Helper()
	resp := testkit.HTTP(t, http.MethodPost, relayURL+"/site", m.Bytes())
	for resp.Status == http.StatusConflict {
		resp = testkit.HTTP(t, http.MethodPost, relayURL+"/blobs/"+m.DID().String(), blobs.Tar(t, Missing(t, resp)...))
	}
	return resp
}

// Revocation signs pairs of path and content as their owner, at an epoch, which
// ends the site keys of all earlier ones. It has a twin.
func Revocation(t testing.TB, key did.Key, ts, epoch int64, files ...string) (*site.Manifest, Blobs) {
	t.Helper()
	blobs := Blobs{}
	listing := site.Listing{Files: blobs.Add(files...)}
	twin, err := site.SignTwin(key, ts, epoch, listing.Files, blobs.Read, site.DefaultLimits)
	testkit.Must(t, err)
	m, err := site.SignManifest(site.Signer{Key: key}, ts, epoch, listing, twin.Sig())
	testkit.Must(t, err)
	return m, blobs
}
