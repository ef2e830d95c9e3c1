# shellcheck shell=bash
# shellcheck disable=SC2154 # `dir` and `secure` belong to the script that sources this.
# What `kafka start --secure` adds: certificates, a KDC, and a listener for each way to log in.
# Every password here is for brokers on loopback that live as long as a test run.

readonly REALM=TEST.LOCAL
readonly OTHER_REALM=OTHER.LOCAL
readonly KDC_SLOT=1

# NAME PROTOCOL ADVERTISED-HOST CERTIFICATE
readonly SECURE_LISTENERS=(
    "SSL SSL localhost broker"
    "MTLS SSL localhost broker"
    "TLS12 SSL localhost broker-ec"
    "SASL SASL_PLAINTEXT localhost -"
    "SASLTLS SASL_SSL localhost broker"
    "REAUTH SASL_PLAINTEXT localhost -"
    "IPONLY SSL 127.0.0.1 ip-only"
    "WRONGNAME SSL localhost ip-only"
    "EXPIRED SSL localhost expired"
    "OLDCERT SSL localhost version-1"
)

check_secure_tools() {
    local need PATH=$PATH:/usr/sbin
    for need in openssl=openssl krb5kdc=krb5-kdc kdb5_util=krb5-kdc kadmin.local=krb5-admin-server; do
        command -v "${need%=*}" >/dev/null || die "--secure needs ${need%=*}, which Debian has in ${need#*=}"
    done
}

# --- Certificates. The brokers trust only the root, and clients are signed by an intermediate. ---

new_key() { openssl genpkey -quiet -out "$1.key" -algorithm "$2" ${3:+-pkeyopt "$3"}; }

# Without extensions, OpenSSL before 3.2 makes a version 1 certificate, and later ones on request.
sign() {
    local name=$1 issuer=$2 days=$3 extension=${4-} options=()
    if [[ $extension ]]; then
        echo "$extension" >"$name.ext"
        options=(-extfile "$name.ext")
    elif [[ $(openssl req -help 2>&1) == *x509v1* ]]; then
        openssl req -x509v1 -key "$name.key" -subj "/CN=$name" -days "$days" \
            -CA "$issuer.pem" -CAkey "$issuer.key" -config /dev/null -out "$name.pem"
        return
    fi
    openssl req -new -key "$name.key" -subj "/CN=$name" |
        openssl x509 -req -days "$days" -CA "$issuer.pem" -CAkey "$issuer.key" "${options[@]}" -out "$name.pem"
}

make_certificates() (
    local name both=subjectAltName=DNS:localhost,IP:127.0.0.1 p256=ec_paramgen_curve:P-256
    mkdir "$dir/secrets" && cd "$dir/secrets" || exit
    exec 2>openssl.log
    for name in root stranger intermediate broker-ec ip-only expired version-1 client-ec client-v1; do
        new_key "$name" EC "$p256"
    done
    for name in broker client-rsa; do new_key "$name" RSA rsa_keygen_bits:2048; done
    new_key client-p384 EC ec_paramgen_curve:P-384
    new_key client-ed25519 ED25519

    for name in root stranger; do
        openssl req -x509 -key "$name.key" -subj "/CN=$name" -days 30 -out "$name.pem"
    done
    sign intermediate root 30 basicConstraints=critical,CA:TRUE
    sign broker root 30 "$both"
    sign broker-ec root 30 "$both"
    sign ip-only root 30 subjectAltName=IP:127.0.0.1
    sign expired root 0 "$both"
    sign version-1 root 30
    # Kafka 2.8 takes a key from a file only if it is encrypted.
    for name in broker broker-ec ip-only expired version-1; do
        openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -passout pass:store -in "$name.key" |
            cat - "$name.pem" >"$name.store"
    done

    sign client-v1 intermediate 30
    for name in client-{rsa,ec,p384,ed25519}; do sign "$name" intermediate 30 extendedKeyUsage=clientAuth; done
    for name in client-*.pem; do cat "$name" intermediate.pem >"${name%.pem}.chain"; done
)

# --- Kerberos. One KDC serves two realms, and the brokers' realm trusts the other. ---

krb5_conf() {
    local realm
    cat <<END
[libdefaults]
default_realm = $REALM
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[domain_realm]
localhost = $REALM
[kdcdefaults]
kdc_listen = $(address 0 $KDC_SLOT)
kdc_tcp_listen = $(address 0 $KDC_SLOT)
[logging]
kdc = FILE:$dir/kdc/requests.log
[realms]
END
    for realm in $REALM $OTHER_REALM; do
        cat <<END
$realm = {
  kdc = $(address 0 $KDC_SLOT)
  database_name = $dir/kdc/$realm
  key_stash_file = $dir/kdc/$realm.stash
  supported_enctypes = aes256-cts:normal aes128-cts:normal aes256-sha2:normal aes128-sha2:normal
}
END
    done
}

# Reads kadmin's commands from stdin.
make_realm() {
    kdb5_util -r "$1" -P master create -s
    {
        cat
        echo "addprinc -pw trust krbtgt/$REALM@$OTHER_REALM"
    } | kadmin.local -r "$1"
}

start_kdc() {
    local home=$dir/kdc keys=$dir/secrets etype
    local -x KRB5_CONFIG=$keys/krb5.conf KRB5_KDC_PROFILE=$keys/krb5.conf PATH=$PATH:/usr/sbin
    mkdir "$home"
    krb5_conf >"$KRB5_CONFIG"
    {
        make_realm $REALM <<END
addprinc -randkey kafka/localhost
ktadd -k $keys/broker.keytab kafka/localhost
addprinc +requires_preauth -pw alice-secret alice
addprinc -pw bob-secret bob
addprinc +requires_preauth -e aes128-sha2:special -pw carol-secret carol
addprinc +requires_preauth -maxlife 4s -pw brief-secret brief
$(for etype in aes{128,256}-{cts,sha2}; do
            echo "addprinc +requires_preauth -randkey app/$etype"
            echo "ktadd -k $keys/$etype.keytab -e $etype:normal app/$etype"
        done)
END
        make_realm $OTHER_REALM <<<"addprinc +requires_preauth -pw dave-secret dave"
    } >"$home/setup.log" 2>&1
    launch "$home" krb5kdc -n -r $REALM -r $OTHER_REALM
    watched+=("$home")
}

# --- Settings ---

# Prints, for each secure listener, what the given command makes of its fields and its port.
for_secure_listeners() {
    local node=$1 command=$2 slot=2 listener address
    $secure || return 0
    for listener in "${SECURE_LISTENERS[@]}"; do
        address=$(address "$node" "$slot") slot=$((slot + 1))
        # shellcheck disable=SC2086 # The fields are to be split.
        "$command" $listener "${address#*:}"
    done
}

bound_address() { printf ',%s' "$1://127.0.0.1:$5"; }
advertised_address() { printf ',%s' "$1://$3:$5"; }
listener_protocol() { printf ',%s' "$1:$2"; }
listener_variable() { echo "KAFKA_$1=$3:$5"; }

own_settings() {
    local prefix=listener.name.${1,,} module=org.apache.kafka.common.security mechanism skew_ms=0
    [[ $4 == - ]] || echo "$prefix.ssl.keystore.location=$dir/secrets/$4.store"
    [[ $2 == SASL* ]] || return 0
    # One listener takes a token that has expired, as brokers with Kafka's JWT validator do for a while.
    [[ $1 != SASLTLS ]] || skew_ms=600000
    cat <<END
$prefix.plain.sasl.jaas.config=$module.plain.PlainLoginModule required user_alice="alice-secret" user_mallory="mallory-secret";
$prefix.scram-sha-256.sasl.jaas.config=$module.scram.ScramLoginModule required;
$prefix.scram-sha-512.sasl.jaas.config=$module.scram.ScramLoginModule required;
$prefix.oauthbearer.sasl.jaas.config=$module.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorAllowableClockSkewMs="$skew_ms";
$prefix.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required isInitiator=false useKeyTab=true storeKey=true keyTab="$dir/secrets/broker.keytab" principal="kafka/localhost@$REALM";
END
    [[ $1 == REAUTH ]] || return 0
    for mechanism in plain scram-sha-{256,512} oauthbearer gssapi; do
        echo "$prefix.$mechanism.connections.max.reauth.ms=6000"
    done
}

secure_settings() {
    local node=$1 authorizer=org.apache.kafka.metadata.authorizer.StandardAuthorizer
    if needs_zookeeper; then authorizer=kafka.security.authorizer.AclAuthorizer; fi
    for_secure_listeners "$node" own_settings
    cat <<END
ssl.keystore.type=PEM
ssl.key.password=store
ssl.truststore.type=PEM
ssl.truststore.location=$dir/secrets/root.pem
listener.name.mtls.ssl.client.auth=required
listener.name.tls12.ssl.client.auth=required
listener.name.tls12.ssl.enabled.protocols=TLSv1.2
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI
listener.name.reauth.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER,GSSAPI
sasl.kerberos.service.name=kafka
sasl.kerberos.principal.to.local.rules=RULE:[1:\$1],RULE:[2:\$1]
authorizer.class.name=$authorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
END
}
