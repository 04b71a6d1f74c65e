//go:build linux

package browser_test

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"relayd/internal/testkit"
	"relayd/internal/testkit/browsertest"
)

// cameraNote stands for what a camera records with a picture, such as the place.
const cameraNote = "taken at 12 Garden Lane"

// cake is a picture of a cake with a camera's size and grain: 3,000 by 2,000
// pixels, and several megabytes.
var cake = sync.OnceValue(func() []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 3000, 2000))
	fill := func(rgb uint32, left, top, right, bottom int) {
		paint := color.RGBA{uint8(rgb >> 16), uint8(rgb >> 8), uint8(rgb), 255}
		draw.Draw(picture, image.Rect(left, top, right, bottom), image.NewUniform(paint), image.Point{}, draw.Src)
	}
	disc := func(rgb uint32, x, y, rx, ry int) {
		for dy := -ry; dy <= ry; dy++ {
			dx := rx
			for dx*dx*ry*ry+dy*dy*rx*rx > rx*rx*ry*ry {
				dx--
			}
			fill(rgb, x-dx, y+dy, x+dx, y+dy+1)
		}
	}
	fill(0xe9d5c0, 0, 0, 3000, 2000)
	fill(0xa9744c, 0, 1400, 3000, 2000)
	disc(0xf2efe8, 1500, 1600, 1050, 220)
	for i, rgb := range []uint32{0x5c3a26, 0xf0dcc0, 0x5c3a26, 0xf0dcc0, 0x5c3a26} {
		y := 1540 - 130*i
		disc(rgb, 1500, y, 800, 170)
		fill(rgb, 700, y-130, 2300, y)
	}
	disc(0xeeb4bc, 1500, 890, 800, 170)
	for x := 1000; x <= 2000; x += 250 {
		fill(0x5b9aa8, x-22, 540, x+22, 900)
		disc(0xf0a830, x, 460, 36, 68)
	}
	grain := rand.New(rand.NewPCG(1, 2))
	for i := range picture.Pix {
		if i%4 != 3 {
			picture.Pix[i] += uint8(grain.IntN(13))
		}
	}
	var file bytes.Buffer
	_ = jpeg.Encode(&file, picture, &jpeg.Options{Quality: 97}) // Memory takes every write.
	comment := append([]byte{0xff, 0xfe, 0, byte(len(cameraNote) + 2)}, cameraNote...)
	return bytes.Join([][]byte{file.Bytes()[:2], comment, file.Bytes()[2:]}, nil)
})

func writePhoto(t *testing.T, name string) string {
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, cake(), 0o644))
	return path
}

// wantShrunkCake requires that a received file is the cake, made to fit.
func wantShrunkCake(t *testing.T, engine browsertest.Engine, path string) {
	t.Helper()
	file, err := os.ReadFile(path)
	testkit.Must(t, err)
	picture, err := jpeg.Decode(bytes.NewReader(file))
	testkit.Must(t, err)
	size := picture.Bounds().Size()
	red, _, blue, _ := picture.At(size.X/10, size.Y*9/10).RGBA()
	fits := size == image.Pt(1600, 1067) && len(file) <= 512<<10
	if engine == browsertest.WebKit { // It cannot sign 64 KiB.
		fits = size.X >= 500 && len(file) <= 31_000
	}
	if len(cake()) < 1<<20 || !fits || red < blue+0x4000 || bytes.Contains(file, []byte(cameraNote)) {
		t.Errorf("a photo of %d bytes arrived as %d bytes of %v pixels, with a table of red %x and blue %x", len(cake()), len(file), size, red, blue)
	}
}
