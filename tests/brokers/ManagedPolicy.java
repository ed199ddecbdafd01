import java.util.List;
import java.util.Map;

import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Limits on topics like those that MSK Serverless documents. */
public class ManagedPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final long MAX_BYTES = 8 << 20;
    private static final int MAX_PARTITIONS = 100;
    private static final List<String> FORBIDDEN = List.of("min.insync.replicas", "unclean.leader.election.enable", "segment.ms");

    @Override
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        if (request.topic().startsWith("__")) {
            return;
        }
        if (request.numPartitions() != null && request.numPartitions() > MAX_PARTITIONS) {
            throw new PolicyViolationException("Your plan allows " + MAX_PARTITIONS + " partitions a topic");
        }
        check(request.configs());
    }

    @Override
    public void validate(AlterConfigPolicy.RequestMetadata request) {
        if (!request.resource().name().startsWith("__")) {
            check(request.configs());
        }
    }

    private static void check(Map<String, String> settings) {
        for (String key : FORBIDDEN) {
            if (settings.containsKey(key)) {
                throw new PolicyViolationException(key + " cannot be set");
            }
        }
        if (Long.parseLong(settings.getOrDefault("max.message.bytes", "0")) > MAX_BYTES) {
            throw new PolicyViolationException("max.message.bytes is at most " + MAX_BYTES);
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
