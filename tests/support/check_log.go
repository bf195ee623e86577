// Checks our checkpoints and proofs with Go's sumdb packages. It reads one JSON document on stdin.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type input struct {
	Key, Old, New string
	Leaf          []byte
	Index         int64
	Inclusion     tlog.RecordProof
	Consistency   tlog.TreeProof
}

func must(err error) {
	if err != nil {
		fmt.Println("refused:", err)
		os.Exit(1)
	}
}

func open(text string, key note.Verifier) (int64, tlog.Hash) {
	opened, err := note.Open([]byte(text), note.VerifierList(key))
	must(err)
	lines := strings.Split(opened.Text, "\n")
	size, err := strconv.ParseInt(lines[1], 10, 64)
	must(err)
	root, err := tlog.ParseHash(lines[2])
	must(err)
	return size, root
}

func main() {
	var given input
	must(json.NewDecoder(os.Stdin).Decode(&given))
	key, err := note.NewVerifier(given.Key)
	must(err)
	oldSize, oldRoot := open(given.Old, key)
	size, root := open(given.New, key)
	must(tlog.CheckRecord(given.Inclusion, size, root, given.Index, tlog.RecordHash(given.Leaf)))
	must(tlog.CheckTree(given.Consistency, size, root, oldSize, oldRoot))
	fmt.Println("accepted")
}
