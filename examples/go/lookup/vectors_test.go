package main

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"testing"
)

var path = flag.String("vectors", "../../vectors.json", "the file of test vectors")

func TestVectors(t *testing.T) {
	var vectors struct {
		Keys []struct {
			About, Namespace, Key string
			UserID                string `json:"user_id"`
			PseudonymKey          string `json:"pseudonym_key"`
		}
		Lists []struct {
			About, Hex string
			List       cachedList
		}
	}
	text, err := os.ReadFile(*path)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &vectors); err != nil {
		t.Fatal(err)
	}
	for _, vector := range vectors.Keys {
		if userKey(vector.Namespace, vector.UserID, vector.PseudonymKey) != vector.Key {
			t.Fatal("Differs:", vector.About)
		}
	}
	for _, vector := range vectors.Lists {
		value, _ := hex.DecodeString(vector.Hex)
		if list, err := decode(value); err != nil || !reflect.DeepEqual(list, vector.List) {
			t.Fatal("Differs:", vector.About, err)
		}
	}
	t.Log(len(vectors.Keys)+len(vectors.Lists), "vectors agree")
}
