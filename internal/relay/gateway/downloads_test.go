package gateway_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"relayd/internal/pages"
	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/did"
)

// Each site's rules count as 6 MiB of memory, so three fit within the bound.
func TestStalledDownloadsOfTheLargestSiteAreCutOff(t *testing.T) {
	r, rules := newRig(t), bytes.Repeat([]byte("#\n"), 80<<10)
	sizes := []int{5 << 20, 5<<20 + 256<<10, 5 << 20, 5 << 20} // More than the sockets take.
	var bodies []io.Reader
	var envelopes [][]byte
	for _, size := range sizes {
		key := did.NewKey()
		_, envelope := r.publish(key, 1, files{pages.RedirectsFile: rules, pages.HeadersFile: rules, "a": []byte(wiretest.Noise("a", size))})
		resp, err := http.Get(r.url + "/site/" + key.DID().String())
		testkit.Must(t, err)
		defer resp.Body.Close()
		bodies, envelopes = append(bodies, resp.Body), append(envelopes, envelope)
	}
	for i, body := range bodies {
		got, err := io.ReadAll(body)
		if cut := i == 1; (err != nil) != cut || bytes.Equal(got, envelopes[i]) == cut {
			t.Errorf("download %d gave %d of %d bytes, and %v", i, len(got), len(envelopes[i]), err)
		}
	}
}
