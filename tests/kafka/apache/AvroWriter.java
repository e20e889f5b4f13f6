import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Reads lines of a schema, a tab and a record in Avro's JSON encoding. Prints each in binary, as hex. */
public class AvroWriter {
    public static void main(String[] arguments) throws Exception {
        Map<String, Schema> schemas = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] parts = line.split("\t");
            Schema schema = schemas.computeIfAbsent(parts[0], text -> new Schema.Parser().parse(text));
            Object record =
                    new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, parts[1]));
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            BinaryEncoder encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
            new GenericDatumWriter<>(schema).write(record, encoder);
            System.out.println(HexFormat.of().formatHex(bytes.toByteArray()));
        }
    }
}
