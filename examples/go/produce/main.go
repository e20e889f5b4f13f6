// Send one watch to Kafka: `go run ./produce HOST:PORT USER ITEM [NAMESPACE]`.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("Usage: produce HOST:PORT USER ITEM [NAMESPACE]")
	}
	servers, userID, itemID, namespace := os.Args[1], os.Args[2], os.Args[3], "rec"
	if len(os.Args) > 4 {
		namespace = os.Args[4]
	}

	event, err := json.Marshal(map[string]any{
		"user_id":     userID,
		"item_id":     itemID,
		"event":       "watch",
		"watch_ratio": 0.9,
		"timestamp":   time.Now().UnixMilli(),
	})
	if err != nil {
		log.Fatal(err)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(servers, ",")...))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	record := &kgo.Record{Topic: namespace + ".events", Key: []byte(userID), Value: event}
	if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
		log.Fatal("Kafka did not take the event: ", err)
	}
}
