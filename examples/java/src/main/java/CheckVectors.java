import com.fasterxml.jackson.databind.JsonNode;
import java.io.File;
import java.util.HexFormat;

/** Check Lookup against the test vectors: {@code CheckVectors vectors.json}. */
public final class CheckVectors {
    public static void main(String[] args) throws Exception {
        JsonNode vectors = Lookup.JSON.readTree(new File(args[0]));
        for (JsonNode vector : vectors.get("keys")) {
            String key = Lookup.userKey(
                    vector.get("namespace").textValue(),
                    vector.get("user_id").textValue(),
                    vector.get("pseudonym_key").textValue());
            check(vector, key.equals(vector.get("key").textValue()));
        }
        for (JsonNode vector : vectors.get("lists")) {
            var list = Lookup.decode(HexFormat.of().parseHex(vector.get("hex").textValue()));
            check(vector, Lookup.JSON.valueToTree(list).equals(vector.get("list")));
        }
        System.out.println(vectors.get("keys").size() + vectors.get("lists").size() + " vectors agree");
    }

    private static void check(JsonNode vector, boolean agrees) {
        if (!agrees) throw new AssertionError("Differs: " + vector.get("about").textValue());
    }
}
