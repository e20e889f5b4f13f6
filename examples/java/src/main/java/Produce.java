import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.List;
import java.util.Map;

/** Send one watch to Kafka: {@code Produce HOST:PORT USER ITEM [NAMESPACE]}. */
public final class Produce {
    public static void main(String[] args) throws IOException {
        if (args.length < 3) {
            System.err.println("Usage: Produce HOST:PORT USER ITEM [NAMESPACE]");
            System.exit(2);
        }
        String userId = args[1];
        Map<String, Object> event = Map.of(
                "user_id", userId,
                "item_id", args[2],
                "event", "watch",
                "watch_ratio", 0.9,
                "timestamp", System.currentTimeMillis());

        try (var sender = new EventSender(args[0], args.length > 3 ? args[3] : "rec")) {
            sender.send(List.of(new EventSender.Event(userId, new ObjectMapper().writeValueAsBytes(event))));
        }
    }
}
