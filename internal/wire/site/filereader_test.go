package site_test

import (
	"testing"

	"pgregory.net/rapid"

	"relayd/internal/testkit"
	"relayd/internal/testkit/wiretest"
	"relayd/internal/wire/site"
)

func TestARangeReadsOnlyItsOwnBlobs(t *testing.T) {
	blobs, body := wiretest.Blobs{}, wiretest.Noise("film", 3*site.BlobSize+7)
	ref := blobs.Add("film", body)["film"]
	nearACut := rapid.Custom(func(t *rapid.T) int {
		return max(0, rapid.IntRange(0, 3).Draw(t, "cut")*site.BlobSize+rapid.IntRange(-2, 6).Draw(t, "offset"))
	})
	testkit.Property(t, func(t *rapid.T) {
		a, b := nearACut.Draw(t, "a"), nearACut.Draw(t, "b")
		first, last, reads := min(a, b), max(a, b), 0
		got := make([]byte, last-first+1)
		_, err := ref.Open(func(blob site.Blob) ([]byte, error) {
			reads++
			return blobs[blob.Hash], nil
		}).ReadAt(got, int64(first))
		if err != nil || string(got) != body[first:last+1] || reads != last/site.BlobSize-first/site.BlobSize+1 {
			t.Fatalf("%d reads, %v", reads, err)
		}
	})
}
