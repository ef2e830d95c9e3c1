# shellcheck shell=bash
# Gives each set of servers its own loopback ports.

ports_in_use() {
    local address
    cat /proc/net/tcp* | while read -r _ address _; do
        if [[ $address == *:* ]]; then echo $((16#${address#*:})); fi
    done
}

# Takes a hundred ports below the ephemeral range, where no outgoing connection can take the port of
# a server that is starting or stopped. The servers inherit the lock that keeps others out.
reserve_ports() {
    local block used
    used=$(ports_in_use)
    mkdir -p "$CACHE/ports"
    for block in $(shuf -i 100-319); do
        grep -qx "${block}[0-9][0-9]" <<<"$used" && continue
        exec 9>"$CACHE/ports/$block"
        if flock --nonblock 9; then
            first_port=${block}00
            return
        fi
    done
    die "no free ports"
}

# Prints one of the reserved ports, which are numbered from 0.
reserved_port() { echo $((first_port + $1)); }
