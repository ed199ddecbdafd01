import java.time.Duration;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;

import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes one record to staging, and prints the keys in the sink up to its own.
 *
 * <p>usage: Client.java BROKERS STAGING SINK KEY VALUE_IN_HEX default|advised
 */
public class Client {
    static void main(String[] words) throws Exception {
        String key = words[3];
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", words[0]));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer())) {
            producer.send(new ProducerRecord<>(words[1], key, HexFormat.of().parseHex(words[4]))).get();
        }
        settings.putAll(Map.of("group.id", key, "auto.offset.reset", "earliest"));
        if (words[5].equals("advised")) {
            settings.put("isolation.level", "read_committed");
        }
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(words[2]));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    IO.println(record.key());
                    if (record.key().equals(key)) {
                        return;
                    }
                }
            }
        }
    }
}
