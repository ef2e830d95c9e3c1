# shellcheck shell=bash
# What the scripts that run servers share. Each sets `dir` to the folder for its data and logs.

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/kafletch
mkdir -p "$CACHE"
dir=

# shellcheck source=protocol-tests/ports.sh
source "$HERE/ports.sh"

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the folder of a conda-forge package, after installing it if need be.
from_conda() (
    local home=$CACHE/${1%%=*}
    command -v micromamba >/dev/null || die "$1 comes from conda-forge, so please install micromamba"
    exec 8>"$home.lock"
    flock 8
    if [[ ! -e $home/complete ]]; then
        rm -rf "$home"
        micromamba create -q -y -p "$home" -c conda-forge "$@" >&2
        touch "$home/complete"
    fi
    echo "$home"
)

# Runs a server in the background, and waits until the command after `--` succeeds.
launch() {
    local name=$1 server=()
    shift
    while [[ $1 != -- ]]; do server+=("$1") && shift; done
    setsid "${server[@]}" </dev/null >>"$dir/$name.log" 2>&1 &
    echo $! >"$dir/$name.pid"
    for _ in $(seq 1200); do
        "${@:2}" >/dev/null 2>&1 && return
        kill -0 $! 2>/dev/null || break
        sleep 0.2
    done
    tail -n 20 "$dir/$name.log" >&2
    die "$name has not started"
}

# Sends a signal to a server, and waits until all of its threads have ended.
halt() {
    local pid
    pid=$(cat "$dir/$1.pid" 2>/dev/null) || return 0
    kill -s "$2" "$pid" 2>/dev/null || true
    while [[ $(ps -L -o state= -p "$pid") == *[RSDT]* ]]; do sleep 0.1; done
    rm "$dir/$1.pid"
}

# Prints a folder with the jars of these GROUP:ARTIFACT:VERSION[:CLASSIFIER], and of all that they need.
# The lock is the one that `kafka` takes, as Maven's local repository is not safe for concurrent use.
from_maven() (
    local home=$CACHE/$1 artifact group name version classifier
    exec 8>"$CACHE/maven.lock"
    flock 8
    if [[ ! -d $home ]]; then
        rm -rf "$home.partial"
        mkdir "$home.partial"
        {
            echo "<project><modelVersion>4.0.0</modelVersion><groupId>kafletch</groupId>"
            echo "<artifactId>$1</artifactId><version>0</version><dependencies>"
            for artifact in "${@:2}"; do
                IFS=: read -r group name version classifier <<<"$artifact"
                echo "<dependency><groupId>$group</groupId><artifactId>$name</artifactId>"
                echo "<version>$version</version><classifier>$classifier</classifier></dependency>"
            done
            echo "</dependencies></project>"
        } >"$home.partial/pom.xml"
        mvn -B -q -f "$home.partial/pom.xml" dependency:copy-dependencies \
            -DincludeScope=runtime -DoutputDirectory=libs >&2
        mv "$home.partial" "$home"
    fi
    echo "$home/libs"
)
