import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** The ops on users and their rights. */
record Users(Admin admin) {
    /** Sets a password for both SCRAM mechanisms. */
    void setScram(Request request) throws Exception {
        String user = request.text("user");
        for (var mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
            var info = new ScramCredentialInfo(mechanism, request.integer("iterations"));
            var change = new UserScramCredentialUpsertion(user, info, request.text("password"));
            admin.alterUserScramCredentials(List.of(change)).all().get();
        }
        Cluster.await("the credentials", () -> {
            var users = admin.describeUserScramCredentials().all().get();
            // Brokers on ZooKeeper list a name as it is stored.
            var found = users.getOrDefault(user, users.get(URLEncoder.encode(user, StandardCharsets.UTF_8)));
            return found != null && found.credentialInfos().size() == 2;
        });
    }

    /** Denies a user everything on one topic or group. */
    void deny(Request request) throws Exception {
        var type = ResourceType.fromString(request.text("type"));
        var acl = new AclBinding(
                new ResourcePattern(type, request.text("resource"), PatternType.LITERAL),
                new AccessControlEntry("User:" + request.text("user"), "*", AclOperation.ALL, AclPermissionType.DENY));
        admin.createAcls(List.of(acl)).all().get();
        Cluster.await("the ACL", () -> !admin.describeAcls(acl.toFilter()).values().get().isEmpty());
    }
}
