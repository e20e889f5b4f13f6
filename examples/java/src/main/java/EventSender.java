import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends events in transactions. Ingest reads only committed ones, so a batch counts whole or not at all. */
final class EventSender implements AutoCloseable {
    /** The user's id is the record's key, which keeps one user's events in order. It may be null. */
    record Event(String userId, byte[] json) {}

    private static final int ATTEMPTS = 5;

    private final KafkaProducer<String, byte[]> producer;
    private final String topic;

    EventSender(String servers, String namespace) {
        topic = namespace + ".events";
        // Give each instance of a service an id that it keeps. Its restart then ends at once the
        // transaction that a crash left open, which otherwise holds up ingest until it times out.
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", servers,
                "transactional.id", namespace + ".example-" + UUID.randomUUID(),
                "compression.type", "lz4");
        producer = new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer());
        producer.initTransactions();
    }

    /** Returns once the events are committed, and throws if they are not, or if that is unknown. */
    void send(List<Event> events) {
        for (int attempt = 1; ; attempt++) {
            producer.beginTransaction();
            try {
                events.forEach(event -> producer.send(new ProducerRecord<>(topic, event.userId(), event.json())));
                commit();
                return;
            } catch (KafkaException failure) {
                try {
                    producer.abortTransaction();
                } catch (RuntimeException fatal) { // this producer cannot go on
                    failure.addSuppressed(fatal);
                    throw failure;
                }
                if (attempt == ATTEMPTS) throw failure;
            }
        }
    }

    /** A commit that timed out may still go through, so it is asked for again and never aborted. */
    private void commit() {
        for (int attempt = 1; ; attempt++) {
            try {
                producer.commitTransaction();
                return;
            } catch (TimeoutException timeout) {
                if (attempt == ATTEMPTS) throw new IllegalStateException("Kafka did not confirm the commit.", timeout);
            }
        }
    }

    @Override
    public void close() {
        producer.close();
    }
}
