import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.DescribeFeaturesOptions;
import org.apache.kafka.clients.admin.FeatureUpdate;
import org.apache.kafka.clients.admin.ListConsumerGroupOffsetsOptions;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UpdateFeaturesOptions;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AccessControlEntryFilter;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Serves the testbed's admin calls and reads. Arguments: its port, and the bootstrap servers. */
final class Agent {
    private final String bootstrap;
    /** Patient, since a change that is sent twice is refused. */
    private final Admin changes;
    /** Impatient, so that it soon turns from a paused node to another. */
    private final Admin queries;

    private Agent(String bootstrap) {
        this.bootstrap = bootstrap;
        changes = admin(60_000, 120_000);
        queries = admin(3_000, 10_000);
    }

    public static void main(String[] args) throws IOException {
        int port = Integer.parseInt(args[0]);
        try (var server = new ServerSocket(port, 128, InetAddress.getByName("127.0.0.1"))) {
            System.out.println("listening");
            // Clients made before the brokers are up would be backing off when first needed.
            Socket socket = server.accept();
            var agent = new Agent(args[1]);
            while (true) {
                Socket accepted = socket;
                new Thread(() -> agent.serve(accepted)).start();
                socket = server.accept();
            }
        }
    }

    private Admin admin(int requestTimeoutMs, int callTimeoutMs) {
        return Admin.create(Map.of(
                "bootstrap.servers", bootstrap,
                "request.timeout.ms", requestTimeoutMs,
                "default.api.timeout.ms", callTimeoutMs,
                "reconnect.backoff.max.ms", 200,
                "retry.backoff.max.ms", 200));
    }

    private void serve(Socket socket) {
        try (socket) {
            var wire = new Wire(socket);
            try {
                run(wire);
                wire.succeed();
            } catch (Exception e) {
                wire.fail(e instanceof ExecutionException ? e.getCause() : e);
            }
        } catch (IOException e) {
            System.err.println("the caller has gone: " + e);
        }
    }

    private void run(Wire wire) throws Exception {
        switch (wire.textAt(0)) {
            case "create" -> create(wire.textAt(1), wire.numberAt(2), configs(wire, 3));
            case "grow" -> grow(wire.textAt(1), wire.numberAt(2));
            case "configure" -> configure(wire.textAt(1), configs(wire, 2));
            case "delete" -> delete(wire.textAt(1));
            case "add user" -> addUser(wire.textAt(1), wire.textAt(2));
            case "deny" -> deny(ResourceType.valueOf(wire.textAt(2)), wire.textAt(1), AclOperation.ALL);
            case "deny read" -> deny(ResourceType.TOPIC, wire.textAt(1), AclOperation.READ);
            case "move" -> move(wire.textAt(1), wire.numberAt(2));
            case "delete records" -> {
                var before = RecordsToDelete.beforeOffset(wire.numberAt(2));
                changes.deleteRecords(Map.of(new TopicPartition(wire.textAt(1), 0), before)).all().get();
            }
            case "producers" -> {
                var first = new TopicPartition(wire.textAt(1), 0);
                var known = ask(() -> queries.describeProducers(List.of(first)).partitionResult(first));
                for (var producer : known.activeProducers()) {
                    wire.row().int64(producer.producerId());
                }
            }
            case "read" -> {
                var isolation = IsolationLevel.valueOf(wire.textAt(2));
                TopicReader.read(bootstrap, endOffsets(wire.textAt(1), isolation), isolation, wire);
            }
            case "transaction" -> {
                String id = wire.textAt(1);
                var found = ask(() -> queries.describeTransactions(List.of(id)).description(id));
                wire.row().text(found.state().toString()).int32(found.coordinatorId()).int32(found.producerEpoch());
            }
            case "group offsets" -> {
                String group = wire.textAt(1);
                var stable = new ListConsumerGroupOffsetsOptions().requireStable(true);
                var found = ask(() -> queries.listConsumerGroupOffsets(group, stable).partitionsToOffsetAndMetadata());
                for (var entry : found.entrySet()) {
                    wire.row().text(entry.getKey().topic()).int32(entry.getKey().partition());
                    wire.int64(entry.getValue().offset()).text(entry.getValue().metadata());
                }
            }
            case "lower feature" -> lowerFeature(wire.textAt(1), (short) wire.numberAt(2));
            case "list" -> {
                for (String topic : ask(() -> queries.listTopics().names())) {
                    wire.row().text(topic);
                }
            }
            case "describe" -> {
                for (var partition : partitions(wire.textAt(1))) {
                    wire.row().int32(partition.leader() == null ? -1 : partition.leader().id());
                    writeIds(partition.replicas(), wire);
                    writeIds(partition.isr(), wire);
                }
            }
            case "offsets" -> {
                var ends = endOffsets(wire.textAt(1), IsolationLevel.valueOf(wire.textAt(2)));
                for (int index = 0; index < ends.size(); index++) {
                    wire.row().int64(ends.get(new TopicPartition(wire.textAt(1), index)));
                }
            }
            case "partition" -> {
                int count = wire.numberAt(1);
                for (byte[] key : wire.request.subList(2, wire.request.size())) {
                    wire.row().int32(BuiltInPartitioner.partitionForKey(key, count));
                }
            }
            default -> throw new IllegalArgumentException("no such operation");
        }
    }

    private void create(String topic, int count, Map<String, String> configs) throws Exception {
        var request = new NewTopic(topic, Optional.of(count), Optional.empty()).configs(configs);
        changes.createTopics(List.of(request)).all().get();
        await(() -> endOffsets(topic).size() == count);
    }

    private void grow(String topic, int count) throws Exception {
        changes.createPartitions(Map.of(topic, NewPartitions.increaseTo(count))).all().get();
        await(() -> endOffsets(topic).size() == count);
    }

    private void configure(String topic, Map<String, String> configs) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        var operations = configs.entrySet().stream()
                .map(config -> new ConfigEntry(config.getKey(), config.getValue()))
                .map(entry -> new AlterConfigOp(entry, AlterConfigOp.OpType.SET))
                .toList();
        changes.incrementalAlterConfigs(Map.of(resource, operations)).all().get();
        await(() -> {
            var now = queries.describeConfigs(List.of(resource)).all().get().get(resource);
            return configs.keySet().stream().allMatch(name -> now.get(name).value().equals(configs.get(name)));
        });
    }

    private void delete(String topic) throws Exception {
        changes.deleteTopics(List.of(topic)).all().get();
        await(() -> !queries.listTopics().names().get().contains(topic));
    }

    private void addUser(String user, String password) throws Exception {
        // Kafka takes one change for a user in a request.
        for (var mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
            var credential = new UserScramCredentialUpsertion(user, new ScramCredentialInfo(mechanism, 4096), password);
            changes.alterUserScramCredentials(List.of(credential)).all().get();
        }
        await(() -> {
            var known = queries.describeUserScramCredentials().all().get().get(user);
            return known != null && known.credentialInfos().size() == 2;
        });
    }

    private void move(String topic, int node) throws Exception {
        var target = Optional.of(new NewPartitionReassignment(List.of(node)));
        changes.alterPartitionReassignments(Map.of(new TopicPartition(topic, 0), target)).all().get();
        await(() -> {
            var first = partitions(topic).get(0);
            return first.replicas().size() == 1 && first.leader() != null && first.leader().id() == node;
        });
        await(() -> !endOffsets(topic).isEmpty());
    }

    private void lowerFeature(String name, short level) throws Exception {
        var update = new FeatureUpdate(level, FeatureUpdate.UpgradeType.SAFE_DOWNGRADE);
        changes.updateFeatures(Map.of(name, update), new UpdateFeaturesOptions()).all().get();
        for (Node node : ask(() -> queries.describeCluster().nodes())) {
            var options = new DescribeFeaturesOptions().nodeId(node.id());
            await(() -> {
                var now = queries.describeFeatures(options).featureMetadata().get().finalizedFeatures().get(name);
                return level == (now == null ? 0 : now.maxVersionLevel());
            });
        }
    }

    private void deny(ResourceType type, String name, AclOperation operation) throws Exception {
        var rule = new AclBinding(
                new ResourcePattern(type, name, PatternType.LITERAL),
                new AccessControlEntry("User:*", "*", operation, AclPermissionType.DENY));
        // A resource that has any rule allows only what one allows. A denial comes first.
        var rest = new AclBinding(
                rule.pattern(), new AccessControlEntry("User:*", "*", AclOperation.ALL, AclPermissionType.ALLOW));
        changes.createAcls(List.of(rule, rest)).all().get();
        await(() -> queries.describeAcls(new AclBindingFilter(rule.pattern().toFilter(), AccessControlEntryFilter.ANY))
                .values().get().size() == 2);
    }

    private List<TopicPartitionInfo> partitions(String topic) throws Exception {
        return ask(() -> queries.describeTopics(List.of(topic)).allTopicNames()).get(topic).partitions();
    }

    /** Only a partition's leader can answer this, so an answer also shows that it is serving. */
    private Map<TopicPartition, Long> endOffsets(String topic) throws Exception {
        return endOffsets(topic, IsolationLevel.READ_UNCOMMITTED);
    }

    private Map<TopicPartition, Long> endOffsets(String topic, IsolationLevel isolation) throws Exception {
        var request = new HashMap<TopicPartition, OffsetSpec>();
        for (var partition : partitions(topic)) {
            request.put(new TopicPartition(topic, partition.partition()), OffsetSpec.latest());
        }
        var ends = new HashMap<TopicPartition, Long>();
        var options = new ListOffsetsOptions(isolation);
        ask(() -> queries.listOffsets(request, options).all())
                .forEach((partition, end) -> ends.put(partition, end.offset()));
        return ends;
    }

    /** A call can stay with a paused node until its time is up, so it is made afresh a few times. */
    private static <T> T ask(Supplier<Future<T>> query) throws Exception {
        for (int triesLeft = 12; ; triesLeft--) {
            try {
                return query.get().get();
            } catch (ExecutionException e) {
                if (triesLeft == 0 || !(e.getCause() instanceof org.apache.kafka.common.errors.TimeoutException)) {
                    throw e;
                }
            }
        }
    }

    /** Brokers learn of a change some time after the controller has confirmed it. */
    private static void await(Callable<Boolean> condition) throws Exception {
        var deadline = Instant.now().plusSeconds(180);
        Throwable lastError = null;
        // The pause grows, since asking about thousands of partitions is itself work for a broker.
        for (int pauseMs = 10; Instant.now().isBefore(deadline); pauseMs = Math.min(2 * pauseMs, 1_000)) {
            try {
                if (condition.call()) {
                    return;
                }
            } catch (ExecutionException e) {
                lastError = e.getCause();
                if (!(lastError instanceof RetriableException)) {
                    throw e;
                }
            }
            Thread.sleep(pauseMs);
        }
        throw new TimeoutException("the brokers never showed the change; last error: " + lastError);
    }

    private static Map<String, String> configs(Wire wire, int first) {
        var configs = new HashMap<String, String>();
        for (int index = first; index < wire.request.size(); index += 2) {
            configs.put(wire.textAt(index), wire.textAt(index + 1));
        }
        return configs;
    }

    private static void writeIds(List<Node> nodes, Wire wire) throws IOException {
        wire.int32(nodes.size());
        for (Node node : nodes) {
            wire.int32(node.id());
        }
    }
}
