import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;

/**
 * Send a file with one JSON event on each line: {@code ProduceFile HOST:PORT FILE [NAMESPACE]}.
 * After each transaction it prints how many events are committed so far.
 */
public final class ProduceFile {
    private static final int EVENTS_PER_TRANSACTION = 5_000;
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws IOException {
        if (args.length < 2) {
            System.err.println("Usage: ProduceFile HOST:PORT FILE [NAMESPACE]");
            System.exit(2);
        }
        // Latin-1 maps each byte to one character and back, so Kafka gets the file's own bytes.
        try (var lines = Files.lines(Path.of(args[1]), ISO_8859_1);
                var sender = new EventSender(args[0], args.length > 2 ? args[2] : "rec")) {
            var batch = new ArrayList<EventSender.Event>();
            long committed = 0;
            for (var rest = lines.filter(line -> !line.isBlank()).iterator(); rest.hasNext(); ) {
                byte[] json = rest.next().getBytes(ISO_8859_1);
                batch.add(new EventSender.Event(userOf(json), json));
                if (batch.size() == EVENTS_PER_TRANSACTION || !rest.hasNext()) {
                    sender.send(batch);
                    committed += batch.size();
                    System.out.println(committed);
                    batch.clear();
                }
            }
        }
    }

    /** Null for a line with no user. It is sent all the same, and ingest keeps it as a dead letter. */
    private static String userOf(byte[] json) {
        try {
            return JSON.readTree(json).path("user_id").asText(null);
        } catch (IOException notJson) {
            return null;
        }
    }
}
