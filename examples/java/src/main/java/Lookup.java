import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.security.GeneralSecurityException;
import java.util.HexFormat;
import java.util.List;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.msgpack.jackson.dataformat.MessagePackFactory;
import redis.clients.jedis.Jedis;

/** Print a user's top ten: {@code Lookup REDIS_URL USER [NAMESPACE]}. */
public final class Lookup {
    @JsonIgnoreProperties(ignoreUnknown = true)
    record CachedList(
            List<String> items, List<Double> scores, double at, String source, @JsonProperty("list_id") String listId) {}

    static final ObjectMapper JSON = new ObjectMapper();
    private static final ObjectMapper MSGPACK = new ObjectMapper(new MessagePackFactory());

    /** The pseudonym key is null unless the system has one. */
    static String userKey(String namespace, String userId, String pseudonymKey) throws GeneralSecurityException {
        if (pseudonymKey == null) return namespace + ":user:" + userId;
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(pseudonymKey.getBytes(UTF_8), "HmacSHA256"));
        return namespace + ":user:" + HexFormat.of().formatHex(mac.doFinal(userId.getBytes(UTF_8)), 0, 16);
    }

    static CachedList decode(byte[] value) throws IOException {
        return (value[0] == '{' ? JSON : MSGPACK).readValue(value, CachedList.class);
    }

    public static void main(String[] args) throws IOException, GeneralSecurityException {
        if (args.length < 2) {
            System.err.println("Usage: Lookup REDIS_URL USER [NAMESPACE]");
            System.exit(2);
        }
        String namespace = args.length > 2 ? args[2] : "rec";
        String key = userKey(namespace, args[1], System.getenv("STREAM_REC_PRIVACY__PSEUDONYM_KEY"));

        try (var redis = new Jedis(URI.create(args[0]))) { // on a cluster: RedisClusterClient
            byte[] value = redis.get(key.getBytes(UTF_8));
            if (value == null) value = redis.get((namespace + ":trending").getBytes(UTF_8));
            List<String> items = value == null ? List.of() : decode(value).items();
            System.out.write(JSON.writeValueAsBytes(items.stream().limit(10).toList()));
            System.out.println();
        }
    }
}
