package visit

import (
	"slices"
	"strconv"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxColumns is the widest table that stays one. Markdown repeats the columns in each row.
const maxColumns = 32

// A gap is a run of places in a row that cells above or to the left cover.
type gap struct {
	row *html.Node
	// before is the cell that follows it.
	before *html.Node
	width  int
}

// spanGaps finds where a table needs empty cells, for each of its own to stand
// in its column with no spans. It reports false for a table that is too wide.
func spanGaps(table *html.Node) (gaps []gap, ok bool) {
	for section := range table.ChildNodes() {
		// coveredTo is, for each column, the first row that no cell reaches down into.
		var coveredTo [maxColumns]int
		for y, row := range childrenOf(section, atom.Tr) {
			x, end := 0, 0 // The next free column, and the one after the last cell's first.
			for _, cell := range childrenOf(row, atom.Td, atom.Th) {
				for x < maxColumns && coveredTo[x] > y {
					x++
				}
				if x == maxColumns {
					return nil, false
				}
				if x > end {
					gaps = append(gaps, gap{row, cell, x - end})
				}
				end = x + 1
				across, down := spansOf(cell)
				for stop := min(x+across, maxColumns); x < stop; x++ {
					coveredTo[x] = y + down
				}
			}
		}
	}
	return gaps, true
}

func spansOf(cell *html.Node) (across, down int) {
	across, _ = strconv.Atoi(attribute(cell, "colspan")) // What is no number counts as 1.
	down, err := strconv.Atoi(attribute(cell, "rowspan"))
	if err == nil && down == 0 { // To the end of its section.
		down = maxNodes
	}
	return min(max(across, 1), maxColumns), min(max(down, 1), maxNodes)
}

func (g gap) fill() {
	for range g.width {
		g.row.InsertBefore(&html.Node{Type: html.ElementNode, DataAtom: atom.Td, Data: "td"}, g.before)
	}
}

func childrenOf(n *html.Node, kinds ...atom.Atom) []*html.Node {
	return slices.DeleteFunc(slices.Collect(n.ChildNodes()), func(child *html.Node) bool { return !slices.Contains(kinds, child.DataAtom) })
}
