// Print a user's top ten: `go run ./lookup REDIS_URL USER [NAMESPACE]`.
package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log"
	"os"

	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"
)

type cachedList struct {
	Items  []string  `json:"items" msgpack:"items"`
	Scores []float64 `json:"scores" msgpack:"scores"`
	At     float64   `json:"at" msgpack:"at"`
	Source string    `json:"source" msgpack:"source"`
	ListID string    `json:"list_id" msgpack:"list_id"`
}

// userKey names a user's list. The pseudonym key is empty unless the system has one.
func userKey(namespace, userID, pseudonymKey string) string {
	if pseudonymKey == "" {
		return namespace + ":user:" + userID
	}
	mac := hmac.New(sha256.New, []byte(pseudonymKey))
	mac.Write([]byte(userID))
	return namespace + ":user:" + hex.EncodeToString(mac.Sum(nil)[:16])
}

func decode(value []byte) (list cachedList, err error) {
	if bytes.HasPrefix(value, []byte("{")) {
		err = json.Unmarshal(value, &list)
	} else {
		err = msgpack.Unmarshal(value, &list)
	}
	return list, err
}

// firstList reads the first of the keys that exists. With none, the list is empty.
func firstList(ctx context.Context, client redis.Cmdable, keys ...string) (cachedList, error) {
	for _, key := range keys {
		value, err := client.Get(ctx, key).Bytes()
		if err == nil {
			return decode(value)
		}
		if !errors.Is(err, redis.Nil) {
			return cachedList{}, err
		}
	}
	return cachedList{Items: []string{}}, nil
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("Usage: lookup REDIS_URL USER [NAMESPACE]")
	}
	url, userID, namespace := os.Args[1], os.Args[2], "rec"
	if len(os.Args) > 3 {
		namespace = os.Args[3]
	}

	options, err := redis.ParseURL(url)
	if err != nil {
		log.Fatal(err)
	}
	client := redis.NewClient(options) // on a cluster: redis.NewClusterClient
	defer client.Close()

	key := userKey(namespace, userID, os.Getenv("STREAM_REC_PRIVACY__PSEUDONYM_KEY"))
	list, err := firstList(context.Background(), client, key, namespace+":trending")
	if err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(list.Items[:min(10, len(list.Items))]); err != nil {
		log.Fatal(err)
	}
}
